// Package demo simulates a small factory against a broker, with real MQTT clients.
//
// The fleet gives every page of the console something to show, and its load is a few dozen
// messages a second.
package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wait"
)

// rejoinAfter is how long a client stays away when it was kicked.
const rejoinAfter = 3 * time.Second

// A Fleet is the running clients.
type Fleet struct {
	broker  endpoint.Endpoint
	rollout rollout
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start makes the factory's rules, and returns once every client has connected and subscribed. The server listens at
// broker, and has the remote Cloud. If it has logins, the factory's customers are its tenants.
func Start(ctx context.Context, server *vtmq.Server, broker endpoint.Endpoint, hasLogins bool) (*Fleet, error) {
	f := &Fleet{broker: broker, rollout: rollout{server: server}}
	ctx, f.stop = context.WithCancel(ctx)
	if err := f.start(ctx, hasLogins); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context, hasLogins bool) error {
	webhook, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("open the simulated webhook: %w", err)
	}
	accept := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	server := &http.Server{Handler: http.HandlerFunc(accept), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	f.running.Go(func() { _ = server.Serve(webhook) }) // if it fails, the push shows that as its trouble

	commands, devices := setup("http://"+webhook.Addr().String()+"/alarms"), factory()
	if hasLogins {
		moreCommands, moreDevices := customers()
		commands, devices = append(commands, moreCommands...), append(devices, moreDevices...)
	}
	for _, c := range commands {
		if _, err := f.rollout.server.Run(c.name, c.request); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	f.running.Go(func() { f.rollout.run(ctx) })
	for _, d := range devices {
		client, err := d.connect(ctx, f.broker)
		if err != nil {
			return err
		}
		f.running.Go(func() { f.keepRunning(ctx, d, client) })
	}
	return nil
}

// keepRunning brings a device back whenever its connection ends, as real firmware does.
func (f *Fleet) keepRunning(ctx context.Context, d device, client *paho.Client) {
	var installed *firmware
	isOutdated := func() bool { return f.rollout.firmwareOf(d) != installed }
	for {
		pause := max(d.away, rejoinAfter)
		if client != nil {
			if installed.install(d).work(ctx, client, isOutdated) {
				pause = 0
			}
			disconnect(client)
		}
		if !wait.Sleep(ctx, pause, nil) {
			return
		}
		var err error
		installed = f.rollout.firmwareOf(d)
		wasAdmitted := client != nil
		if client, err = installed.install(d).connect(ctx, f.broker); err != nil && wasAdmitted && ctx.Err() == nil {
			f.rollout.server.Log.Warn("a simulated client cannot reconnect, and keeps trying", "error", err)
		}
	}
}

// Close disconnects the clients, and closes the webhook.
func (f *Fleet) Close() {
	f.stop()
	f.running.Wait()
}
