package broker

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// checkReserve refuses a QoS 1 or 2 message that would join a long queue while the store keeps the
// rest of its room for short ones.
func (p *publisher) checkReserve(pl *plan) error {
	longFrom := p.broker.store.LongQueue()
	if longFrom == 0 {
		return nil
	}
	var err error
	check := func(name string, bytes int64) {
		if bytes >= longFrom && err == nil {
			err = fmt.Errorf("the store is full for long queues: that of %s holds %s, and the last tenth of the room is kept for short ones",
				clip(name), humanize.Bytes(uint64(bytes)))
		}
	}
	pl.own.eachQueue(p, check)
	pl.others.eachQueue(p, check)
	return err
}

// eachQueue visits the queues that the message in hand could be stored in, with their sizes.
func (a *audience) eachQueue(p *publisher, visit func(name string, bytes int64)) {
	for i := range a.targets {
		if t := &a.targets[i]; t.QoS > message.AtMostOnce && t.session.WouldStore() {
			visit(t.session.ClientID(), t.session.StoredBytes())
		}
	}
	if a.steered == nil {
		return
	}
	for _, r := range a.steered.choosers {
		if _, passed := r.choice.Evaluate((*quietJudge)(p), nil); passed && r.session.WouldStore() {
			visit(r.session.ClientID(), r.session.StoredBytes())
		}
	}
	for _, g := range a.steered.groups {
		for _, pool := range g.pools {
			visit(pool.label, pool.StoredBytes())
		}
		for _, m := range g.members {
			if m.session.Online() {
				visit(m.session.ClientID(), m.session.StoredBytes())
			}
		}
	}
	for _, e := range a.steered.exits {
		if virtualtopic.AllHold((*quietJudge)(p), e.Tests) {
			visit(e.Rule.ID(), e.outlet.StoredBytes())
		}
	}
}

// checkSpace refuses a QoS 1 or 2 message that the store has no room for.
func (p *publisher) checkSpace(pl *plan, m *message.Message) error {
	if err := p.broker.store.Full(); err != nil && (p.broker.role == Isolated || p.wouldStore(pl, m)) {
		return err
	}
	return p.checkReserve(pl)
}

// hasRoomFor reports whether a QoS 0 message may be added to a queue.
func (b *Broker) hasRoomFor(storedBytes func() int64) bool {
	longFrom := b.store.LongQueue()
	return b.store.Full() == nil && (longFrom == 0 || storedBytes() < longFrom)
}
