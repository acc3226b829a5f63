package broker

import (
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file records the messages that are dropped on their way from a publisher.

// A published is a publisher's current message, before any rule has changed it.
type published struct {
	plan    *routing.Plan
	message *message.Message
	sample  *message.Sample // shared by all who miss the message
}

// Sample implements message.Sampler. A command is never kept, since it can hold a password.
func (p *publisher) Sample(longest int) *message.Sample {
	now := &p.current
	if p.IsBroker() || virtualtopic.IsControl(now.plan.Name) {
		return nil
	}
	if now.sample == nil || now.sample.LongBytes() > longest {
		now.sample = message.NewSample(p.Who.ID, p.Who.User, now.plan.Name, now.plan.Actual(), now.message, longest)
	}
	return now.sample
}

// drop records a message that reached nobody, under the name that the publisher used and the topic that it stood for.
func (p *publisher) drop(pl *routing.Plan, m *message.Message, loss message.Loss) {
	if loss.Client == "" {
		loss.Client = p.Who.ID
	}
	if loss.Actual == "" {
		loss.Actual = pl.Actual()
	}
	loss.Topic, loss.Sampler, p.current = pl.Name, p, published{plan: pl, message: m}
	p.broker.shared.Drops.Record(loss)
	p.current = published{}
}
