package cluster

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/storage"
)

// A Service is a running broker with its commands, as the program wires them.
type Service struct {
	Broker     *broker.Broker
	Controller broker.Controller
	Close      func()
}

// A localBroker is the broker of a node that leads, with the goroutines that serve nodes' connections to it.
type localBroker struct {
	Service
	store *storage.Store
	log   *slog.Logger

	closing context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // held while adding to workers
	workers sync.WaitGroup
}

func newLocalBroker(service Service, store *storage.Store, log *slog.Logger) *localBroker {
	c := &localBroker{Service: service, store: store, log: log}
	c.closing, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *localBroker) whenClosing(then func()) (forget func() bool) {
	return context.AfterFunc(c.closing, then)
}

// start runs work on a goroutine and returns true, unless the broker is closing.
func (c *localBroker) start(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Err() != nil {
		return false
	}
	c.workers.Go(work)
	return true
}

// localStream returns an in-process stream to the broker, for this node's own edge.
func (c *localBroker) localStream() io.ReadWriteCloser {
	near, far := net.Pipe()
	if !c.start(func() { c.serve(far) }) {
		far.Close()
	}
	return near
}

// close ends the streams before it stops the broker, so that no client is told of the stop and all can rejoin
// the next leader.
func (c *localBroker) close() {
	c.store.PrepareToClose()
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.workers.Wait()
	c.Close()
}
