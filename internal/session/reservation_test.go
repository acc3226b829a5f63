package session_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func (k kind) values(labels ...string) (values []storage.Entry) {
	for _, label := range labels {
		e, p := k.begin(label)
		e.QoS = k.qos
		values = append(values, storage.Entry{Envelope: *e, Body: p.Body()})
	}
	return values
}

func (c *client) giveRetained(k kind, labels ...string) {
	c.Reserve([]string{"#"}, nil).Fill(k.values(labels...), true, new(session.Publication))
}

// pages fills a reservation with the numbers below end, ten at a time.
type pages struct {
	*session.Reservation
	kind
	next atomic.Int32
	end  int
}

func (p *pages) fill() {
	to := int(p.next.Add(10))
	p.Fill(p.values(numbers(to-10, to)...), to == p.end, new(session.Publication))
}

func (c *client) stream(k kind, end int) *pages {
	p := &pages{kind: k, end: end}
	p.Reservation = c.Reserve([]string{"t"}, p.fill)
	p.fill()
	return p
}

func TestRetainedValuesAreReadAsTheClientTakesThemAndKeepTheirPlace(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, c *client) {
		c.connect(1).give(qos1, "before", "next")
		p := c.stream(bulky, 200)
		c.give(qos1, "after")
		c.give(kind{topic: "other"}, "last")
		f.settle()
		st.Equal(t, "few values are read for a client that takes none", p.next.Load() <= 30, true)
		c.wantAll(slices.Concat([]string{"before", "next"}, numbers(0, 200), []string{"after", "last"})...)
		f.wantDrops(drops{})
		f.wantEmptyStore()
	})
}

func TestRetainedValuesAtQoS0AreNotReadAheadOfABusyLink(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, c *client) {
		c.connect(1).link.setBusy(true)
		p := c.stream(kind{padding: 10_000}, 200)
		f.settle()
		st.Equal(t, "values read", p.next.Load(), 20)
		c.link.setBusy(false)
		c.Resume()
		c.wantAll(numbers(0, 200)...)
	})
}

func TestAReservationKeepsItsPlaceAcrossARestart(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		c := f.persistentClient("c")
		p := c.stream(qos1, 50)
		c.give(qos1, "after")
		f.restart()
		p.Reservation = c.ReserveAgain(p.Stamp(), []string{"t"}, p.fill)
		c.give(qos1, "last")
		c.connect(5).wantAll(append(numbers(0, 50), "after", "last")...)
	})
}

func TestAPriorityOvertakesRetainedValuesOnlyOnOtherTopics(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		<-c.connect(1).EnablePriorities()
		c.stream(bulky, 100)
		c.give(kind{topic: "alarm", qos: 1, rank: message.Rank{Priority: 1}}, "alarm")
		c.give(kind{qos: 1, rank: message.Rank{Priority: 1}}, "newer")
		c.wantAll(slices.Concat([]string{"0", "alarm"}, numbers(1, 100), []string{"newer"})...)
	})
}
