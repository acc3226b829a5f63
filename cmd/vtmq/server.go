package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/remote"
)

// serverFlags say how to reach a running broker.
type serverFlags struct {
	server, username, ca, cert, key string
	timeout                         time.Duration
}

func (f *serverFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.server, "server", "", "broker `URL`: mqtt, mqtts, ws or wss, or host:port (default $VTMQ_SERVER, or mqtt://127.0.0.1:1883)")
	flags.StringVar(&f.username, "username", "", "log in as `NAME` (default $VTMQ_USERNAME); the password is $VTMQ_PASSWORD, or is asked for")
	flags.StringVar(&f.ca, "ca", "", "PEM `FILE` of the authority to trust, in place of the system's")
	flags.StringVar(&f.cert, "cert", "", "PEM `FILE` of a client certificate")
	flags.StringVar(&f.key, "key", "", "PEM `FILE` of that certificate's key")
}

func (f *serverFlags) addWithTimeout(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Minute, "how long to wait for a reply")
}

func (f *serverFlags) endpoint() (endpoint.Endpoint, error) {
	server, err := endpoint.Parse(cmp.Or(f.server, os.Getenv("VTMQ_SERVER"), "mqtt://127.0.0.1:1883"))
	if err != nil {
		return server, fmt.Errorf("--server: %w", err)
	}
	if f.ca+f.cert+f.key != "" {
		if !server.Secure() {
			return server, errors.New("--ca, --cert and --key need a server with the scheme mqtts or wss")
		}
		if server.TLS, err = endpoint.ReadTLS(f.cert, cmp.Or(f.key, f.cert), f.ca); err != nil {
			return server, err
		}
	}
	if user := cmp.Or(f.username, server.Login.Username(), os.Getenv("VTMQ_USERNAME")); user != "" {
		password, given := server.Login.Password()
		if !given {
			password, err = loginPassword(user)
		}
		server.Login = url.UserPassword(user, password)
	}
	return server, err
}

func loginPassword(user string) (string, error) {
	if password, set := os.LookupEnv("VTMQ_PASSWORD"); set {
		return password, nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return "", fmt.Errorf("set VTMQ_PASSWORD to log in as %s", user)
	}
	password, err := askPassword(context.Background(), int(os.Stdin.Fd()), os.Stderr, "Password for "+printable(user)+": ")
	return string(password), err
}

func (f *serverFlags) connect(ctx context.Context) (*remote.Broker, error) {
	server, err := f.endpoint()
	if err != nil {
		return nil, err
	}
	return remote.Connect(ctx, server)
}

// run sends a command, and returns the reply both raw and parsed. A refusal is returned as an error.
func (f *serverFlags) run(ctx context.Context, b *remote.Broker, command string, request control.Request) ([]byte, control.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	raw, reply, err := b.Run(ctx, command, request)
	if err == nil && !reply.OK {
		err = fmt.Errorf("%s refused: %s", command, printable(reply.Error))
	}
	return raw, reply, err
}
