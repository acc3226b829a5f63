package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// askPassword reads one line from a terminal, without echo.
func askPassword(ctx context.Context, terminal int, prompts io.Writer, prompt string) ([]byte, error) {
	// If it were not caught, Ctrl-C would end the process with the terminal's echo still off.
	state, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Fprint(prompts, prompt)
	defer fmt.Fprintln(prompts)
	var typed []byte
	read := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(terminal)
		read <- err
	}()
	select {
	case err := <-read:
		return typed, err
	case <-ctx.Done():
		return nil, errors.Join(errors.New("interrupted"), term.Restore(terminal, state))
	}
}
