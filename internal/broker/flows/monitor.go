// Package flows measures the rate of each publisher on each name, and turns their plans into the hops of the traffic graph.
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
	// idleTimeout is how long traffic is measured after the last question about it. It lets an operator visit another page.
	idleTimeout = 2 * time.Minute
	// A window ends with the first question after minWindow, or by itself after maxWindow.
	minWindow = time.Second
	maxWindow = 5 * time.Second
	maxPlans  = 200_000
	// maxHops bounds the work of one drawing, which grows with publishers times subscribers.
	maxHops = 250_000
)

// A Monitor is safe for concurrent use.
type Monitor struct {
	shared *delivery.Shared

	addedMu sync.Mutex         // the only lock that publishers take
	added   []routing.Sighting // of the plans that were used in this window

	mu                        sync.Mutex // guards these, and the Recent of each meter
	sources                   map[sourceKey]*source
	flows                     map[*routing.Plan]*flow // by the plan that is metered
	windows                   int64
	began, windowBegan, asked time.Time
	seconds                   float64 // the length of the last window
}

// New returns a Monitor that measures nothing until Measure is called.
func New(shared *delivery.Shared) *Monitor { return &Monitor{shared: shared} }

// Add takes a plan that has been used in the current window.
func (m *Monitor) Add(s routing.Sighting) {
	m.addedMu.Lock()
	defer m.addedMu.Unlock()
	if len(m.added) < maxPlans {
		m.added = append(m.added, s)
	}
}

// Measure returns the recent flows as the router would send them now, the length of the last window in seconds,
// and how many flows it has left out. The first call only starts the measuring.
func (m *Monitor) Measure(router *routing.Router, now time.Time) (flows []traffic.Flow, seconds float64, leftOut int) {
	m.mu.Lock()
	if m.asked = now; m.flows == nil || now.Sub(m.windowBegan) >= minWindow {
		m.nextWindow(now)
	}
	busiest, leftOut := m.busiest()
	sightings := make([]routing.Sighting, len(busiest))
	for i, f := range busiest {
		sightings[i] = f.sighting
	}
	m.mu.Unlock()

	// A device that is silent still has the plan of its last message, whatever has changed since.
	for i := range sightings {
		sightings[i] = router.Update(sightings[i])
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for i, f := range busiest {
		f.sighting = sightings[i]
	}
	return joined(slices.DeleteFunc(busiest, func(f *flow) bool { return f.sighting.Plan == nil }), now), m.seconds, leftOut
}

// joined draws flows. The messages that a copy has made go on from the flow that it made them of, so a filter finds both.
func joined(all []*flow, now time.Time) (drawn []traffic.Flow) {
	type origin struct{ publisher, actual string }
	copies := func(f *flow) int {
		if topics := f.sighting.Plan.Topics; len(topics) > 0 {
			return len(topics[0].Copies)
		}
		return 0
	}
	slices.SortFunc(all, func(a, b *flow) int { return copies(a) - copies(b) })
	places := map[origin]int{}
	for _, f := range all {
		at, goesOn, pl := 0, false, f.sighting.Plan
		if copies(f) > 0 {
			at, goesOn = places[origin{f.sighting.Label, pl.Topics[0].CopyOf}]
		}
		if goesOn {
			drawn[at] = append(drawn[at], f.hops(now)...)
		} else {
			at, drawn = len(drawn), append(drawn, f.hops(now))
		}
		for _, by := range pl.Republishes() {
			places[origin{f.sighting.Label, by.CopyOf}] = at
		}
	}
	return drawn
}

// Tick ends a window that has grown long, and ends the measuring if nobody has asked for a while.
func (m *Monitor) Tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch now := time.Now(); {
	case now.Sub(m.asked) > idleTimeout:
		m.shared.MeterWindow.Store(0)
		m.takeAdded()
		// What is left on a meter would count towards the next measurement.
		for pl := range m.flows {
			pl.EachMeter((*delivery.Meter).Reset)
		}
		m.sources, m.flows, m.seconds = nil, nil, 0
	case now.Sub(m.windowBegan) >= maxWindow:
		m.nextWindow(now)
	}
}

// takeAdded takes on the plans that are new. Like the functions below, it needs mu.
func (m *Monitor) takeAdded() {
	m.addedMu.Lock()
	added := m.added
	m.added = nil
	m.addedMu.Unlock()
	for _, s := range added {
		if f := m.flows[s.Plan]; f != nil {
			f.sighting = s
		} else if m.flows != nil && len(m.flows) < maxPlans {
			key := sourceKey{s.Label, s.Who.User, s.Plan.Key()}
			if m.sources[key] == nil {
				m.sources[key] = new(source)
			}
			m.flows[s.Plan] = &flow{metered: s.Plan, sighting: s, source: m.sources[key]}
		}
	}
}

// busiest lists the flows that fit within maxHops, and counts the rest.
func (m *Monitor) busiest() (flows []*flow, leftOut int) {
	size, hops := func(f *flow) int { return len(f.sighting.Plan.Topics) + f.sighting.Plan.Receivers() }, 0
	for _, f := range m.flows {
		if !f.active.IsZero() && f.sighting.Plan != nil {
			flows, hops = append(flows, f), hops+size(f)
		}
	}
	if hops > maxHops {
		slices.SortFunc(flows, func(a, b *flow) int { return cmp.Compare(b.rate(), a.rate()) })
	}
	for ; hops > maxHops && len(flows) > 1; leftOut++ {
		flows, hops = flows[:len(flows)-1], hops-size(flows[len(flows)-1])
	}
	return flows, leftOut
}

// nextWindow ends one window and starts the next.
func (m *Monitor) nextWindow(now time.Time) {
	if m.flows == nil {
		m.sources, m.flows, m.began = map[sourceKey]*source{}, map[*routing.Plan]*flow{}, now
	} else {
		m.seconds = now.Sub(m.windowBegan).Round(time.Millisecond).Seconds()
	}
	// A plan that is used from here on is added again, in case it is about to be forgotten.
	m.windowBegan, m.windows = now, m.windows+1
	m.shared.MeterWindow.Store(m.windows)
	m.takeAdded()

	counts := map[*source]int64{}
	for pl, f := range m.flows {
		if f.source.weight = 0; pl.Meter.Load() > 0 {
			f.active, counts[f.source] = now, counts[f.source]+pl.Meter.Load()
		}
	}
	for pl, f := range m.flows {
		// Of the plans of one source, only those for other answers to conditions go on beside a newer one.
		if f.active != now && (counts[f.source] > 0 && !pl.IsConditional() || now.Sub(f.active) > f.source.shownFor()) {
			pl.EachMeter((*delivery.Meter).Reset)
			delete(m.flows, pl)
			continue
		}
		if counts[f.source] > 0 {
			pl.EachMeter(func(meter *delivery.Meter) { meter.Recent = meter.Recent/2 + float64(meter.Swap(0)) })
		}
		f.source.weight += pl.Meter.Recent
	}
	for key, s := range m.sources {
		s.endWindow(counts[s], now, max(m.seconds, minWindow.Seconds()), now.Sub(m.began))
		if s.weight == 0 && (now.Sub(s.active) > longestInterval || len(m.sources) > maxPlans) {
			delete(m.sources, key)
		}
	}
}
