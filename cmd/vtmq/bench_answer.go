package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/tools/bench"
)

// answerFlag makes vtmq bench the second service of another one's run. Within one process, a
// direct message would be spared the wake-up that real services pay for.
const answerFlag = "answer-run"

// startAnswer runs this program again, with the same server and login. It ends when its input does.
func (f *benchFlags) startAnswer(ctx context.Context, server endpoint.Endpoint, runID string) (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, "bench", "--"+answerFlag, runID, "--server", server.String(),
		"--username", server.Login.Username(), "--ca", f.server.ca, "--cert", f.server.cert, "--key", f.server.key)
	password, _ := server.Login.Password()
	cmd.Env, cmd.Stderr = append(os.Environ(), "VTMQ_PASSWORD="+password), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		in.Close()
		_ = cmd.Wait() // it has printed its own error
	}
	if !bufio.NewScanner(out).Scan() {
		stop()
		return nil, errors.New("it ended before it was ready")
	}
	return stop, nil
}

func answerRun(cmd *cobra.Command, server endpoint.Endpoint, runID string) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, cmd.InOrStdin())
	}()
	return bench.Answer(ctx, server, runID, func() { fmt.Fprintln(cmd.OutOrStdout(), "ready") })
}
