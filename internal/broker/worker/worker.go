// Package worker runs the broker's background goroutines. Once Stop has returned, none of them is left.
package worker

import (
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
)

// ErrStopping is why a broker that is being closed ends or refuses something.
var ErrStopping = message.Refuse(message.ServerShuttingDown, "the broker is stopping")

// A Signal wakes one worker. Several wakes that come while the worker is busy count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been woken.
func NewSignal() Signal { return make(Signal, 1) }

// Wake never blocks, so it can be called under any lock.
func (s Signal) Wake() { wait.Wake(s) }

// A Group is the goroutines of one broker.
type Group struct {
	stop    chan struct{}
	running sync.WaitGroup
}

// NewGroup returns a Group with no goroutine.
func NewGroup() *Group { return &Group{stop: make(chan struct{})} }

// Go runs work once.
func (g *Group) Go(work func()) { g.running.Go(work) }

// Every runs work at an interval.
func (g *Group) Every(interval time.Duration, work func()) {
	g.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				work()
			case <-g.stop:
				return
			}
		}
	})
}

// OnSignal runs work when it is woken, at least each second, and again at once while it reports more to do.
func (g *Group) OnSignal(signal Signal, work func() (more bool)) {
	g.Go(func() {
		for ticks := time.Tick(time.Second); ; {
			began := time.Now()
			var pause time.Duration
			if work() {
				signal.Wake()
			} else {
				pause = min(4*time.Since(began), time.Second/4) // so that finding no work takes at most a fifth of a core
			}
			if wait.For(g.stop, pause) {
				return
			}
			select {
			case <-signal:
			case <-ticks:
			case <-g.stop:
				return
			}
		}
	})
}

// Stop tells the goroutines to end, and waits for them.
func (g *Group) Stop() {
	close(g.stop)
	g.running.Wait()
}

// Done is closed when Stop is called.
func (g *Group) Done() <-chan struct{} { return g.stop }

// Err is ErrStopping once Stop has been called.
func (g *Group) Err() error {
	if wait.IsClosed(g.stop) {
		return ErrStopping
	}
	return nil
}
