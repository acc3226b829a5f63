// Package webhook POSTs the messages of push rules, signed as Standard Webhooks specifies.
// Each push has a goroutine and a connection of its own, so one that is stuck slows no other.
package webhook

import (
	"log/slog"
	"sync"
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

// SetRules makes these the pushes that run. One that goes or has changed has its request aborted.
func (ps *Pushes) SetRules(rules []outlet.OutboundRule) {
	ps.stopOthers(rules)
	ps.startNew(rules)
}

func (ps *Pushes) stopOthers(rules []outlet.OutboundRule) {
	wanted := make(map[*outlet.Outlet]pushConfig, len(rules))
	for _, outbound := range rules {
		wanted[outbound.Outlet] = configOf(outbound)
	}
	for from, p := range ps.running {
		if wanted[from] != p.pushConfig {
			p.stop()
			delete(ps.running, from)
		}
	}
}

func (ps *Pushes) startNew(rules []outlet.OutboundRule) {
	endpoints := map[string]*endpoint{}
	for _, p := range ps.running {
		endpoints[p.url] = p.endpoint
	}
	var fresh []*push
	for _, outbound := range rules {
		if ps.running[outbound.Outlet] != nil {
			continue
		}
		t := configOf(outbound)
		if endpoints[t.url] == nil {
			endpoints[t.url] = &endpoint{pushes: map[*push]pushState{}, changed: sync.NewCond(new(sync.Mutex))}
		}
		p := newPush(&ps.options, t, outbound.Outlet, endpoints[t.url])
		ps.running[outbound.Outlet], fresh = p, append(fresh, p)
	}
	// They start only now, so that each knows all the pushes that outrank it.
	for _, p := range fresh {
		p.start()
	}
}

func configOf(outbound outlet.OutboundRule) pushConfig {
	r := outbound.Rule
	return pushConfig{id: r.ID(), url: r.URL, secret: r.Secret, lineage: r.Lineage, priority: r.Priority}
}
