package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func newServeCommand() *cobra.Command {
	var n node
	cmd := &cobra.Command{
		Use:   "serve [--config FILE]",
		Short: "Run the broker",
		Long: "Run the broker in the foreground. SIGTERM or Ctrl-C stops it cleanly.\n" +
			"SIGHUP reloads the config's rules, remotes, users, ACL, certificates, semantic, direct and log_level.",
		Example: "  vtmq serve\n  vtmq serve --listen 127.0.0.1:1883 --listen ws://127.0.0.1:8080 --data /var/lib/vtmq",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return n.serve() },
	}
	n.flags.addAll(cmd)
	return cmd
}

func (n *node) serve() (err error) {
	stop, hangup := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangup, syscall.SIGHUP)
	settings, err := n.flags.load()
	if err != nil {
		return err
	}
	n.log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &n.level}))
	n.adopt(settings)

	defer func() { err = errors.Join(err, n.close()) }()
	if err := n.open(); err != nil {
		return err
	}
	reloaded := make(chan struct{}, 1)
	var waiting chan os.Signal
	for ready := n.ready; ; {
		select {
		case <-ready:
			if err := n.listen(); err != nil {
				return err
			}
			ready, waiting = nil, hangup
		case <-waiting:
			// Checking changed passwords can take long, and must not hold up a stop.
			waiting = nil
			go func() {
				n.reload()
				reloaded <- struct{}{}
			}()
		case <-reloaded:
			waiting = hangup
		case <-stop:
			n.log.Info("stopping")
			return nil
		case <-n.failed:
			return nil // closing tells why
		}
	}
}
