package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/tools/demo"
)

func newDemoCommand() *cobra.Command {
	var listen, http string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a throwaway broker with a simulated factory, to try the console",
		Long: "Run a broker on loopback with a small simulated fleet, until Ctrl-C.\n" +
			"It reads no config file, and its store is deleted when it stops.",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := demoConfig(listen, http)
			if err != nil {
				return err
			}
			// A closed terminal sends SIGHUP, and must not leave the store behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return runDemo(ctx, c, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "loopback `ADDR` for MQTT (default 127.0.0.1:1883, or a free port)")
	cmd.Flags().StringVar(&http, "http", "", "loopback `ADDR` for the console (default 127.0.0.1:8183, or a free port)")
	return cmd
}

func demoConfig(listen, http string) (*vtmq.Options, error) {
	c := vtmq.DefaultOptions()
	c.LogLevel, c.Storage.Sync = slog.LevelWarn, false
	if listen == "" {
		listen = orFreePort(c.Listeners[0].Endpoint().HostPort())
	}
	if http == "" {
		http = orFreePort(c.HTTP)
	}
	if err := (&configFlags{listen: []string{listen}, http: http}).override(c); err != nil {
		return nil, err
	}
	for _, address := range []string{c.Listeners[0].Endpoint().HostPort(), c.HTTP} {
		if !endpoint.IsLoopback(address) {
			return nil, fmt.Errorf("%s is not a loopback address; the demo has no logins, so it listens on loopback only", address)
		}
	}
	return c, nil
}

func orFreePort(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "127.0.0.1:0"
	}
	listener.Close()
	return address
}

func runDemo(ctx context.Context, c *vtmq.Options, out io.Writer) (err error) {
	if c.Storage.Dir, err = os.MkdirTemp("", "vtmq-demo"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(c.Storage.Dir)) }()
	broker, err := vtmq.New(c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	if err := broker.Serve(); err != nil {
		return err
	}

	server, err := endpoint.Parse(c.Listeners[0].Endpoint().Scheme() + "://" + broker.Addrs()[0].String())
	if err != nil {
		return err
	}
	fleet, err := demo.Start(ctx, server, broker.Log)
	if err != nil {
		return fmt.Errorf("start the simulated fleet: %w", err)
	}
	defer fleet.Close()
	printDemoGuide(out, server, broker.HTTPAddr())
	select {
	case <-ctx.Done():
	case <-broker.Done():
	}
	return nil
}

func printDemoGuide(out io.Writer, server endpoint.Endpoint, console net.Addr) {
	var export string
	if server.String() != vtmq.DefaultOptions().Listeners[0].Endpoint().String() {
		export = "  export VTMQ_SERVER=" + server.String() + "\n"
	}
	fmt.Fprintf(out, `A broker is running, with a small simulated factory.

  Console  http://%s/
  MQTT     %s

Rename a topic under the running sensors:

  1. Open the console and press "Try this rename", then Preview, then Rename.
  2. Watch the map: dashboard keeps its old name, and dashboard-v2 starts to receive.
  3. Take it back with Undo, on the History page.

Or from another terminal:

%s  vtmq forward '%s' '%s'
  vtmq explain --client sensor-oven --topic factory/line1/oven/temp --payload '{"temp":190}'
  vtmq undo

Ctrl-C stops the demo and deletes its data.
`, console, server, export, demo.OldName, demo.NewName)
}
