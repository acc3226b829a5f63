// Package flows measures the rate of each plan, and turns the plans into the hops of the traffic graph.
// It measures only while somebody looks. At other times a message costs it nothing.
package flows

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/traffic"
)

const (
	// idleTimeout is how long traffic is measured after the last question about it.
	idleTimeout = 15 * time.Second
	// Memory keeps a device that reports now and then in the graph.
	Memory    = time.Minute
	minWindow = time.Second
	maxFlows  = 200_000
	// maxHops bounds the work of one drawing, which grows with publishers times subscribers.
	maxHops = 250_000
)

// A Monitor is safe for concurrent use.
type Monitor struct {
	shared *delivery.Shared

	addedMu sync.Mutex // the only lock that publishers take
	added   []*flow    // of the plans that were used in this window

	mu                 sync.Mutex // guards these, and the Rate of each meter
	flows              map[*routing.Plan]*flow
	windows            int64
	windowBegan, asked time.Time
	seconds            float64 // the length of the last window
	revision           uint64  // of the history, when the window began
}

// A flow is one plan's messages.
type flow struct {
	plan     *routing.Plan
	from     traffic.Place
	active   time.Time
	revision uint64 // of the history, at the start of the last window in which it was active
	measured bool
}

// New returns a Monitor that measures nothing until Measure is called.
func New(shared *delivery.Shared) *Monitor { return &Monitor{shared: shared} }

// Add takes a plan that has been used in the current window.
func (m *Monitor) Add(publisher string, pl *routing.Plan) {
	m.addedMu.Lock()
	defer m.addedMu.Unlock()
	if len(m.added) < maxFlows {
		m.added = append(m.added, &flow{plan: pl, from: traffic.Place{Kind: traffic.Publisher, Label: publisher}})
	}
}

// Measure returns the flows of the last few seconds, how many seconds that is, and how many flows
// it has left out. The first call only starts the measuring. revision is that of the rules in force.
func (m *Monitor) Measure(revision uint64) (flows []traffic.Flow, seconds float64, leftOut int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.asked = time.Now(); m.flows == nil || m.asked.Sub(m.windowBegan) >= minWindow {
		m.nextWindow(m.asked, revision)
	}
	busiest, leftOut := m.busiest()
	return joined(busiest), m.seconds, leftOut
}

// joined draws flows. The messages that a copy has made go on from the flow that it made them of, so a filter finds both.
func joined(all []*flow) (drawn []traffic.Flow) {
	type source struct {
		from   traffic.Place
		actual string
	}
	copies := func(f *flow) int {
		if len(f.plan.Topics) == 0 {
			return 0
		}
		return len(f.plan.Topics[0].Copies)
	}
	slices.SortFunc(all, func(a, b *flow) int { return copies(a) - copies(b) })
	places := map[source]int{}
	for _, f := range all {
		at, goesOn := 0, false
		if copies(f) > 0 {
			at, goesOn = places[source{f.from, f.plan.Topics[0].CopyOf}]
		}
		if goesOn {
			drawn[at] = append(drawn[at], f.hops()...)
		} else {
			at, drawn = len(drawn), append(drawn, f.hops())
		}
		for _, by := range f.plan.Republishes() {
			places[source{f.from, by.CopyOf}] = at
		}
	}
	return drawn
}

// StopIfIdle ends the measuring if nobody has asked for a while.
func (m *Monitor) StopIfIdle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.asked) > idleTimeout {
		m.shared.MeterWindow.Store(0)
		m.takeAdded()
		// What is left on a meter would count towards the first window of the next measurement.
		for pl := range m.flows {
			pl.EachMeter(func(meter *delivery.Meter) { meter.Store(0) })
		}
		m.flows, m.seconds = nil, 0
	}
}

// takeAdded takes on the plans that are new. Like the functions below, it needs mu.
func (m *Monitor) takeAdded() {
	m.addedMu.Lock()
	added := m.added
	m.added = nil
	m.addedMu.Unlock()
	for _, f := range added {
		if m.flows != nil && m.flows[f.plan] == nil && len(m.flows) < maxFlows {
			m.flows[f.plan] = f
		}
	}
}

// busiest lists the flows that fit within maxHops, and counts the rest.
func (m *Monitor) busiest() (flows []*flow, leftOut int) {
	size, hops := func(f *flow) int { return len(f.plan.Topics) + f.plan.Receivers() }, 0
	for _, f := range m.flows {
		if !f.active.IsZero() {
			flows, hops = append(flows, f), hops+size(f)
		}
	}
	if hops > maxHops {
		slices.SortFunc(flows, func(a, b *flow) int { return cmp.Compare(b.plan.Meter.Rate, a.plan.Meter.Rate) })
	}
	for ; hops > maxHops && len(flows) > 1; leftOut++ {
		flows, hops = flows[:len(flows)-1], hops-size(flows[len(flows)-1])
	}
	return flows, leftOut
}

// nextWindow ends one window and starts the next.
func (m *Monitor) nextWindow(now time.Time, revision uint64) {
	if m.flows == nil {
		m.flows = map[*routing.Plan]*flow{}
	} else {
		m.seconds = now.Sub(m.windowBegan).Round(time.Millisecond).Seconds()
	}
	// A plan that is used from here on is added again, in case it is about to be forgotten.
	m.windowBegan, m.windows = now, m.windows+1
	m.shared.MeterWindow.Store(m.windows)
	m.takeAdded()
	type source struct {
		from traffic.Place
		name string
	}
	active := map[source]bool{}
	for pl, f := range m.flows {
		if pl.Meter.Load() > 0 {
			f.active, f.revision, active[source{f.from, pl.Name}] = now, m.revision, true
		}
		pl.EachMeter(func(meter *delivery.Meter) {
			rate := float64(meter.Swap(0)) / max(m.seconds, minWindow.Seconds())
			if f.measured {
				rate = (rate + meter.Rate) / 2
			}
			meter.Rate = rate
		})
		f.measured = true
	}
	// An idle plan may have been made again, and must not show a way that messages no longer take.
	for pl, f := range m.flows {
		replaced := f.revision != revision || active[source{f.from, pl.Name}] && !pl.IsConditional()
		if f.active != now && (replaced || now.Sub(f.active) > Memory) {
			delete(m.flows, pl)
		}
	}
	m.revision = revision
}
