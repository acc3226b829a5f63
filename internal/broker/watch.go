package broker

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/traffic"
)

const (
	// watchPatience is how long traffic is measured after the last question about it.
	watchPatience = 15 * time.Second
	// flowMemory keeps a device that reports now and then on the map.
	flowMemory = time.Minute
	minWindow  = time.Second
	maxFlows   = 200_000
	// maxHops bounds the work of one drawing, which grows with publishers times subscribers.
	maxHops = 250_000
)

// A watch measures the rate of each plan, but only while somebody looks.
type watch struct {
	window atomic.Int64 // the number of the measurement under way, or 0

	joinMu  sync.Mutex // the only lock that publishers take
	joining []*flow    // of the plans that were used in this window

	mu            sync.Mutex
	flows         map[*plan]*flow
	windows       int64
	rolled, asked time.Time
	seconds       float64
	revision      uint64 // of the history, when the window began
}

// A flow is one plan's messages. It reads only what never changes in a plan, and its meters.
type flow struct {
	plan     *plan
	from     traffic.Place
	active   time.Time
	revision uint64 // of the history, at the start of the last window in which it was active
	measured bool
}

// A meter counts messages during one window.
type meter struct {
	atomic.Int64
	rate float64 // guarded by the watch's mu
}

// mark counts a message that a receiver has been decided on for.
func (p *publisher) mark(m *meter) {
	if p.broker.watch.window.Load() != 0 {
		m.Add(1)
	}
}

// report gives the watch a plan's uncounted messages.
func (p *publisher) report(pl *plan, window int64) {
	if w := &p.broker.watch; pl.window != window {
		pl.window = window
		from := traffic.Place{Kind: traffic.Publisher, Label: cmp.Or(p.shownID(), "(remote) "+p.remote)}
		w.joinMu.Lock()
		if len(w.joining) < maxFlows {
			w.joining = append(w.joining, &flow{plan: pl, from: from})
		}
		w.joinMu.Unlock()
	}
	pl.meter.Add(pl.uncounted)
}

func (w *watch) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.asked) > watchPatience {
		w.window.Store(0)
		w.admit()
		// What is left on a meter would count towards the first window of the next look.
		for pl := range w.flows {
			pl.eachMeter(func(m *meter) { m.Store(0) })
		}
		w.flows, w.seconds = nil, 0
	}
}

// admit takes on the plans that are new to the watch. mu is held.
func (w *watch) admit() {
	w.joinMu.Lock()
	joining := w.joining
	w.joining = nil
	w.joinMu.Unlock()
	for _, f := range joining {
		if w.flows != nil && w.flows[f.plan] == nil && len(w.flows) < maxFlows {
			w.flows[f.plan] = f
		}
	}
}

// Flows draws the traffic of the last few seconds. The first call only starts the measuring.
func (b *Broker) Flows(q traffic.Query) traffic.Graph {
	w, now := &b.watch, time.Now()
	w.mu.Lock()
	if w.asked = now; w.flows == nil || now.Sub(w.rolled) >= minWindow {
		w.roll(now, b.Revision())
	}
	flows, acted := make([]traffic.Flow, 0, len(w.flows)), map[string]bool{}
	drawn, left := w.busiest()
	for _, f := range drawn {
		flows = append(flows, f.hops())
	}
	seconds := w.seconds
	w.mu.Unlock()

	for _, f := range flows {
		for _, hop := range f {
			acted[hop.Rule] = true
		}
	}
	graph := traffic.Draw(slices.Concat(flows, b.idleFlows(acted), b.directFlows()), q)
	graph.Seconds, graph.LeftOut = seconds, left
	return graph
}

// busiest lists the flows that fit within maxHops, and counts the rest. mu is held.
func (w *watch) busiest() (flows []*flow, left int) {
	size, hops := func(f *flow) int { return len(f.plan.topics) + f.plan.receivers() }, 0
	for _, f := range w.flows {
		if !f.active.IsZero() {
			flows, hops = append(flows, f), hops+size(f)
		}
	}
	if hops > maxHops {
		slices.SortFunc(flows, func(a, b *flow) int { return cmp.Compare(b.plan.meter.rate, a.plan.meter.rate) })
	}
	for ; hops > maxHops && len(flows) > 1; left++ {
		flows, hops = flows[:len(flows)-1], hops-size(flows[len(flows)-1])
	}
	return flows, left
}

// roll ends one window and starts the next.
func (w *watch) roll(now time.Time, revision uint64) {
	if w.flows == nil {
		w.flows = map[*plan]*flow{}
	} else {
		w.seconds = now.Sub(w.rolled).Round(time.Millisecond).Seconds()
	}
	// A plan that is used from here on joins again, in case it is about to be let go.
	w.rolled, w.windows = now, w.windows+1
	w.window.Store(w.windows)
	w.admit()
	type source struct {
		from traffic.Place
		name string
	}
	active := map[source]bool{}
	for pl, f := range w.flows {
		if pl.meter.Load() > 0 {
			f.active, f.revision, active[source{f.from, pl.name}] = now, w.revision, true
		}
		pl.eachMeter(func(m *meter) {
			rate := float64(m.Swap(0)) / max(w.seconds, minWindow.Seconds())
			if f.measured {
				rate = (rate + m.rate) / 2
			}
			m.rate = rate
		})
		f.measured = true
	}
	// An idle plan may have been made again, and must not show a way that messages no longer take.
	for pl, f := range w.flows {
		replaced := f.revision != revision || active[source{f.from, pl.name}] && len(pl.asked) == 0
		if f.active != now && (replaced || now.Sub(f.active) > flowMemory) {
			delete(w.flows, pl)
		}
	}
	w.revision = revision
}

func (pl *plan) eachMeter(visit func(*meter)) {
	visit(&pl.meter)
	for _, s := range []*steered{pl.own.steered, pl.others.steered} {
		if s == nil {
			continue
		}
		for i := range s.choosers {
			visit(s.choosers[i].meter)
		}
		for i := range s.exits {
			visit(s.exits[i].meter)
		}
		for _, g := range s.groups {
			for i := range g.members {
				visit(g.members[i].meter)
			}
		}
	}
}
