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

// start runs work on a goroutine, unless the broker is closing. The stream is closed when either ends.
func (c *localBroker) start(stream io.Closer, work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	forget := context.AfterFunc(c.closing, func() { stream.Close() })
	if c.closing.Err() == nil {
		c.workers.Go(func() {
			defer stream.Close()
			defer forget()
			work()
		})
	}
}

// localStream returns an in-process stream to the broker, for this node's own edge.
func (c *localBroker) localStream() io.ReadWriteCloser {
	near, far := net.Pipe()
	c.start(far, func() { c.serve(far) })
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
