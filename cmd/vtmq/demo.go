package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/tools/demo"
)

func newDemoCommand() *cobra.Command {
	var listen, http string
	var logins bool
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
			if logins {
				c.Auth = &vtmq.Auth{AdminPassword: rand.Text(), AllowAnonymous: true}
			}
			// A closed terminal sends SIGHUP, and must not leave the store behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return runDemo(ctx, c, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "loopback `ADDR` for MQTT (default 127.0.0.1:1883, or a free port)")
	cmd.Flags().StringVar(&http, "http", "", "loopback `ADDR` for the console (default 127.0.0.1:8183, or a free port)")
	cmd.Flags().BoolVar(&logins, "logins", false, "add users, tenants and a ban; the console then asks for the password that is printed")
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
			return nil, fmt.Errorf("%s is not a loopback address; the demo admits anyone, so it listens on loopback only", address)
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

// serveDemo starts a broker with its store in a folder of its own, and returns where it listens.
func serveDemo(c *vtmq.Options, dir string) (_ *vtmq.Server, at endpoint.Endpoint, _ error) {
	c.Storage.Dir = dir
	broker, err := vtmq.New(c)
	if err != nil {
		return nil, at, err
	}
	if err = broker.Serve(); err == nil {
		at, err = endpoint.Parse(c.Listeners[0].Endpoint().Scheme() + "://" + broker.Addrs()[0].String())
	}
	if err != nil {
		return nil, at, errors.Join(err, broker.Close())
	}
	return broker, at, nil
}

func runDemo(ctx context.Context, c *vtmq.Options, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "vtmq-demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	// A second broker stands for the cloud, so that the bridge is a real one.
	far, err := demoConfig("127.0.0.1:0", "127.0.0.1:0")
	if err != nil {
		return err
	}
	far.HTTP, far.Semantic.Model = vtmq.Off, vtmq.NoModel
	cloud, cloudAt, err := serveDemo(far, filepath.Join(dir, demo.Cloud))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cloud.Close()) }()

	c.Remotes = map[string]vtmq.Remote{demo.Cloud: {URLs: []string{cloudAt.String()}}}
	broker, server, err := serveDemo(c, filepath.Join(dir, "factory"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	fleet, err := demo.Start(ctx, broker, server, c.Auth != nil)
	if err != nil {
		return fmt.Errorf("start the simulated fleet: %w", err)
	}
	defer fleet.Close()
	printDemoGuide(out, server, broker.HTTPAddr(), c.Auth)
	select {
	case <-ctx.Done():
	case <-broker.Done():
	}
	return nil
}

func printDemoGuide(out io.Writer, server endpoint.Endpoint, console net.Addr, auth *vtmq.Auth) {
	var login, export string
	if server.String() != vtmq.DefaultOptions().Listeners[0].Endpoint().String() {
		export = "  export VTMQ_SERVER=" + server.String() + "\n"
	}
	more := "Add --logins for users, tenants and bans."
	if auth != nil {
		login, more = "  Login    admin, with the password "+auth.AdminPassword+"\n", "Under Clients are its users, tenants and bans."
		export += "  export VTMQ_USERNAME=admin VTMQ_PASSWORD=" + auth.AdminPassword + "\n"
	}
	fmt.Fprintf(out, `A broker is running, with a small simulated factory.

  Console  http://%s/
  MQTT     %s
%s
Rename a topic under the running sensors:

  1. Open the console and press "Try this rename".
  2. For a new payload too, type {celsius: .temp} as the map, and {temp: .celsius, unit: "C"} as the unmap.
  3. Press "Start the migration". The clients are updated one by one, and move to the new name.
  4. Finish it, or undo it.

Or from another terminal:

%s  vtmq forward '%s' '%s'
  vtmq explain --client sensor-oven --topic factory/line1/oven/temp --payload '{"temp":190}'
  vtmq undo

Under Topics are a message to teach and a recording, and under Rules a bridge. %s
Ctrl-C stops the demo and deletes its data.
`, console, server, login, export, demo.OldName, demo.NewName, more)
}
