package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
)

func newServeCommand() *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "serve [--config FILE]",
		Short: "Run the broker",
		Long: "Run the broker in the foreground. SIGTERM or Ctrl-C stops it cleanly.\n" +
			"SIGHUP, like 'vtmq reload', reloads the config's rules, remotes, users, ACL, certificates, semantic, direct\nand log_level, and opens log_file again.",
		Example: "  vtmq serve\n  vtmq serve --listen 127.0.0.1:1883 --listen ws://127.0.0.1:8080 --data /var/lib/vtmq",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return serve(&flags) },
	}
	flags.addAll(cmd)
	return cmd
}

func serve(flags *configFlags) error {
	stop, hangup := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangup, syscall.SIGHUP)
	options, err := flags.read()
	if err != nil {
		return err
	}
	server, err := vtmq.New(options)
	if err != nil {
		return err
	}
	server.OnReload(func() error { return reload(server, flags) })
	go returnMemory(server.Done())
	// Waiting for a cluster, or checking changed passwords, can take long and must not hold up a stop.
	failed := make(chan error, 1)
	go func() {
		if err := server.Serve(); err != nil {
			failed <- err
			return
		}
		for range hangup {
			_ = reload(server, flags) // it has logged the error
		}
	}()
	select {
	case <-stop:
		server.Log.Info("stopping")
	case <-server.Done():
	case err = <-failed:
	}
	if errors.Is(err, vtmq.ErrNotServing) {
		err = nil // Close returns the cause
	}
	return errors.Join(err, server.Close())
}

func reload(server *vtmq.Server, flags *configFlags) error {
	// This comes first, so that a mistake in the config does not leave the log in a file that has been rotated away.
	logErr := server.ReopenLog()
	if logErr != nil {
		server.Log.Error("cannot open the log file again", "error", logErr.Error())
		logErr = fmt.Errorf("the config is reloaded, but the log file cannot be opened again: %w", logErr)
	}
	options, err := flags.read()
	if err == nil {
		err = server.Reload(options)
	}
	if err != nil {
		server.Log.Error("reload refused, and all is as it was", "error", err.Error())
		return err
	}
	server.Log.Info("reloaded")
	return logErr
}
