// Package webhook POSTs the messages of push rules, signed as Standard Webhooks specifies.
// Each push has a goroutine and a connection of its own, so one that is stuck slows no other.
package webhook

import (
	"log/slog"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

// Options are what Pushes are made from.
type Options struct {
	Identity, Version string
	// Timeout bounds one request.
	Timeout time.Duration
	Log     *slog.Logger
}

// Pushes are the push rules in force. They are not safe for use by several goroutines.
type Pushes struct {
	options Options
	running map[*outlet.Outlet]*push
}

// New returns Pushes that carry nothing yet.
func New(options Options) *Pushes {
	return &Pushes{options: options, running: map[*outlet.Outlet]*push{}}
}

// Carry makes these the pushes that run. One that goes or has changed has its request aborted.
func (ps *Pushes) Carry(exits []outlet.Exit) {
	ps.stopOthers(exits)
	ps.startNew(exits)
}

func (ps *Pushes) stopOthers(exits []outlet.Exit) {
	wanted := make(map[*outlet.Outlet]terms, len(exits))
	for _, exit := range exits {
		wanted[exit.Outlet] = termsOf(exit)
	}
	for from, p := range ps.running {
		if wanted[from] != p.terms {
			p.stop()
			delete(ps.running, from)
		}
	}
}

func (ps *Pushes) startNew(exits []outlet.Exit) {
	receivers := map[string]*receiver{}
	for _, p := range ps.running {
		receivers[p.url] = p.receiver
	}
	var fresh []*push
	for _, exit := range exits {
		if ps.running[exit.Outlet] != nil {
			continue
		}
		t := termsOf(exit)
		if receivers[t.url] == nil {
			receivers[t.url] = &receiver{pushes: map[*push]standing{}}
		}
		p := newPush(&ps.options, t, exit.Outlet, receivers[t.url])
		ps.running[exit.Outlet], fresh = p, append(fresh, p)
	}
	// Only now does each know all that it must give way to.
	for _, p := range fresh {
		p.start()
	}
}

func termsOf(exit outlet.Exit) terms {
	r := exit.Rule
	return terms{id: r.ID(), url: r.URL, secret: r.Secret, line: r.Line, priority: r.Priority}
}
