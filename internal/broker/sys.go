package broker

import (
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// statsPublisher returns a function for one goroutine, which takes a sample of the load and brings the retained values under $SYS up to date.
func (b *Broker) statsPublisher() func() {
	p := b.newPublisher(virtualtopic.Client{})
	sys := stats.NewSysPublisher(b.Inspect.Version(), p.publishSystem)
	return func() {
		defer p.Flush()
		now := b.Stats()
		b.samples.Add(now)
		sys.Publish(now)
	}
}

// publishSystem sets one of the broker's own retained values, or clears it.
func (p *publisher) publishSystem(name, value string) {
	m := &message.Message{Payload: []byte(value), Retain: true}
	p.Begin(m)
	p.broker.inOrder(func() { p.send(p.NewPlan(name), m, nil) })
}
