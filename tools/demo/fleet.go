// Package demo simulates a small factory against a broker, with real MQTT clients.
//
// The fleet gives every page of the console something to show, and its load is a few dozen
// messages a second.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wait"
)

// rejoinAfter is how long a client stays away when it was kicked.
const rejoinAfter = 3 * time.Second

// A Fleet is the running clients.
type Fleet struct {
	broker  endpoint.Endpoint
	log     *slog.Logger
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start makes the factory's rules, and returns once every client has connected and subscribed.
func Start(ctx context.Context, broker endpoint.Endpoint, log *slog.Logger) (*Fleet, error) {
	f := &Fleet{broker: broker, log: log}
	ctx, f.stop = context.WithCancel(ctx)
	if err := f.start(ctx); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context) error {
	webhook, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("open the simulated webhook: %w", err)
	}
	accept := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	server := &http.Server{Handler: http.HandlerFunc(accept), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	f.running.Go(func() { _ = server.Serve(webhook) }) // if it fails, the push shows that as its trouble

	if err := f.command(ctx, setup("http://"+webhook.Addr().String()+"/alarms")); err != nil {
		return err
	}
	for _, d := range factory() {
		client, err := d.connect(ctx, f.broker)
		if err != nil {
			return err
		}
		f.running.Go(func() { f.keepRunning(ctx, d, client) })
	}
	return nil
}

// A command is a control message.
type command struct{ name, request string }

func (f *Fleet) command(ctx context.Context, commands []command) error {
	operator, err := device{id: "demo-setup"}.connect(ctx, f.broker)
	if err != nil {
		return err
	}
	defer disconnect(operator)
	for _, c := range commands {
		if _, err := operator.Publish(ctx, &paho.Publish{Topic: "$ctrl/" + c.name, Payload: []byte(c.request), QoS: 1}); err != nil {
			return fmt.Errorf("%s %s: %w", c.name, c.request, err)
		}
	}
	return nil
}

// keepRunning brings a device back whenever its connection ends, as real firmware does.
func (f *Fleet) keepRunning(ctx context.Context, d device, client *paho.Client) {
	for {
		if client != nil {
			d.work(ctx, client)
			disconnect(client)
		}
		if !wait.Sleep(ctx, max(d.away, rejoinAfter), nil) {
			return
		}
		var err error
		if client, err = d.connect(ctx, f.broker); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			f.log.Warn("a simulated client cannot reconnect", "error", err)
		}
	}
}

// Close disconnects the clients, and closes the webhook.
func (f *Fleet) Close() {
	f.stop()
	f.running.Wait()
}
