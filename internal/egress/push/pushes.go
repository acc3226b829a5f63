// Package push is the delivery loop of push rules. It reads each rule's queue, keeps the order, tries again, and sets aside what
// is refused, whatever the Destination. Each push has goroutines and connections of its own, so one that is stuck slows no other.
package push

import (
	"log/slog"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Options are what Pushes are made from.
type Options struct {
	// Open returns a rule's destination, without connecting to it.
	Open func(*virtualtopic.Rule) Destination
	// Timeout bounds one call of Send.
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

// HasURL reports whether a push to exactly this URL runs.
func (ps *Pushes) HasURL(url string) bool {
	for _, p := range ps.running {
		if p.rule.URL == url {
			return true
		}
	}
	return false
}

// SetRules makes these the pushes that run. One that goes or has changed has its attempts aborted.
func (ps *Pushes) SetRules(rules []outlet.OutboundRule) {
	ps.stopOthers(rules)
	ps.startNew(rules)
}

func (ps *Pushes) stopOthers(rules []outlet.OutboundRule) {
	wanted := make(map[*outlet.Outlet]uint64, len(rules))
	for _, outbound := range rules {
		wanted[outbound.Outlet] = outbound.Rule.Number // a push that does anything else has another
	}
	for from, p := range ps.running {
		if wanted[from] != p.rule.Number {
			p.stop()
			delete(ps.running, from)
		}
	}
}

func (ps *Pushes) startNew(rules []outlet.OutboundRule) {
	endpoints := map[string]*endpoint{}
	for _, p := range ps.running {
		endpoints[p.rule.URL] = p.endpoint
	}
	var fresh []*push
	for _, outbound := range rules {
		if ps.running[outbound.Outlet] != nil {
			continue
		}
		url := outbound.Rule.URL
		if endpoints[url] == nil {
			endpoints[url] = &endpoint{pushes: map[*push]pushState{}, changed: sync.NewCond(new(sync.Mutex))}
		}
		p := newPush(&ps.options, outbound, endpoints[url])
		ps.running[outbound.Outlet], fresh = p, append(fresh, p)
	}
	// They start only now, so that each knows all the pushes that outrank it.
	for _, p := range fresh {
		p.start()
	}
}
