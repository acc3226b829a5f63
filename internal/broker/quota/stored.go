package quota

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Queues and retained values know nothing of quotas. So an account adds what it admits to its last count,
// and all are counted again when that sum reaches a limit.

// restFactor keeps counting to about a tenth of one processor.
const restFactor = 10

// A recount is one kind of counting.
type recount struct {
	mu   sync.Mutex // held while it runs
	next time.Time  // it rests until then; zero before the first
}

// run counts, unless it is still resting and must is not set. Whoever asks while another counts takes that count.
func (r *recount) run(must bool, count func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if began := time.Now(); must || began.After(r.next) {
		count()
		r.next = time.Now().Add(restFactor * time.Since(began))
	}
}

func (r *recount) hasRun() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.next.IsZero()
}

func (l *ledger) all() []*account {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.accounts))
}

func (e *Enforcer) countQueued(l *ledger, must bool) {
	l.queued.run(must, func() {
		for _, a := range l.all() {
			a.update(func() { a.queuedSince = 0 })
		}
		counts := map[*account]int64{}
		e.census.Queued(func(who virtualtopic.Client, bytes int64) {
			for _, a := range l.accountsOf(who) {
				counts[a] += bytes
			}
		})
		for _, a := range l.all() {
			a.update(func() { a.queued = counts[a] })
		}
	})
}

// countRetained keeps what is published while it reads the disk.
func (e *Enforcer) countRetained(l *ledger, must bool) {
	l.retained.run(must, func() {
		changes := map[*account]amount{}
		for _, a := range l.all() {
			a.update(func() { changes[a] = amount{-a.retained, -a.retainedBytes} })
		}
		wanted := func(who virtualtopic.Client) bool {
			return who.ID != "" && slices.ContainsFunc(l.accountsOf(who), (*account).limitsStore)
		}
		e.census.Retained(wanted, func(who virtualtopic.Client, bytes int64) {
			for _, a := range l.accountsOf(who) {
				changes[a] = amount{changes[a].messages + 1, changes[a].bytes + bytes}
			}
		})
		for a, change := range changes {
			a.update(func() { a.retained, a.retainedBytes = a.retained+change.messages, a.retainedBytes+change.bytes })
		}
	})
}

func (a *account) limitsStore() bool { return a.limits.Stored > 0 || a.limits.Retained > 0 }

// A Demand is what one message would add to the store.
type Demand struct {
	// Queued has the owner of each queue that it would join, with its size there.
	Queued []Use
	// Retained has the size of each value that it would set, and Replaced the publisher and size of each that would go.
	Retained []int64
	Replaced []Use
}

// A Use is some bytes of a client's.
type Use struct {
	Who   virtualtopic.Client
	Bytes int64
}

// growth is what a Demand means for one account.
type growth struct{ queued, retained, retainedBytes int64 }

func (p *Publisher) growthOf(d *Demand) map[*account]growth {
	all := map[*account]growth{}
	add := func(accounts []*account, more growth) {
		for _, a := range accounts {
			if g := all[a]; a.limitsStore() {
				all[a] = growth{g.queued + more.queued, g.retained + more.retained, g.retainedBytes + more.retainedBytes}
			}
		}
	}
	for _, use := range d.Queued {
		add(p.ledger.accountsOf(use.Who), growth{queued: use.Bytes})
	}
	for _, bytes := range d.Retained {
		add(p.accounts, growth{retained: 1, retainedBytes: bytes})
	}
	for _, use := range d.Replaced {
		add(p.ledger.accountsOf(use.Who), growth{retained: -1, retainedBytes: -use.Bytes})
	}
	return all
}

// check needs mu. With ifAllStayed it supposes that nothing has left the queues since they were counted.
func (a *account) check(g growth, ifAllStayed bool) *message.Refusal {
	more, stored := g.queued+g.retainedBytes, a.queued+a.retainedBytes
	if ifAllStayed {
		stored += a.queuedSince
	}
	switch limits := a.limits; {
	case limits.Retained > 0 && g.retained > 0 && a.retained+g.retained > limits.Retained:
		return a.exceeded("%s retained values", strconv.FormatInt(limits.Retained, 10))
	case limits.Stored > 0 && more > 0 && stored+more > limits.Stored:
		return a.exceeded("%s stored", humanize.Bytes(uint64(limits.Stored)))
	}
	return nil
}

// Review counts afresh what Take could otherwise get wrong for a demand. It may take long, so no lock is held.
func (p *Publisher) Review(d *Demand) {
	e, l := p.enforcer, p.ledger
	for a, g := range p.growthOf(d) {
		var isNear bool
		a.update(func() { isNear = a.check(g, true) != nil })
		if isNear || !l.queued.hasRun() {
			e.countQueued(l, false)
		}
		a.update(func() { isNear = a.check(g, false) != nil })
		if isNear || !l.retained.hasRun() {
			e.countRetained(l, false)
		}
	}
}

// Take counts a demand, or refuses it whole. It refuses only for what is known to be stored, so a
// holder can be over its quota by what came while the counting rested.
func (p *Publisher) Take(d *Demand) (refusal *message.Refusal) {
	all := p.growthOf(d)
	for a, g := range all {
		if a.update(func() { refusal = a.check(g, false) }); refusal != nil {
			return refusal
		}
	}
	for a, g := range all {
		a.update(func() {
			a.queuedSince, a.retained, a.retainedBytes = a.queuedSince+g.queued, a.retained+g.retained, a.retainedBytes+g.retainedBytes
		})
	}
	return nil
}

// CountsStore reports whether some quota in force limits what is stored or retained.
func (p *Publisher) CountsStore() bool { return p.ledger != nil && p.ledger.quotas.LimitsStore }

// A Usage is what one holder uses of its quota.
type Usage struct {
	Rule *virtualtopic.Rule
	// Holder is zero for the connections that a pattern's clients have together.
	virtualtopic.Holder
	Limits, Use virtualtopic.Limits
}

// Usage counts afresh, and lists every holder that uses anything. inStep runs a step of the registry.
func (e *Enforcer) Usage(inStep func(func())) (all []Usage) {
	var l *ledger
	if inStep(func() { l = e.counted() }); l == nil {
		return nil
	}
	if l.quotas.LimitsStore {
		e.countQueued(l, true)
		e.countRetained(l, false)
	}
	now, recorded := time.Now(), e.census.Recorded()
	for _, a := range l.all() {
		a.update(func() {
			a.sent.advance(now)
			use := virtualtopic.Limits{
				Connections: a.connections, Rate: a.sent.latest.messages, Bandwidth: a.sent.latest.bytes, Retained: a.retained,
				Stored: a.queued + a.retainedBytes + recorded[a.Holder],
			}
			if use != (virtualtopic.Limits{}) {
				all = append(all, Usage{a.rule, a.Holder, a.limits, use})
			}
		})
	}
	return all
}
