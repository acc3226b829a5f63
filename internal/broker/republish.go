package broker

import (
	"errors"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file has the steps that the path of a message takes only for a plan that is mapped.

// prepare runs the plan's programs, and shows the catalogue what they make. No lock is held.
func (p *publisher) prepare(pl *routing.Plan) {
	for _, r := range p.Prepare(pl, p.broker.retained.MadeFrom).Messages {
		if p.MustObserve(r.Plan) {
			p.Observe(r.Plan, r.Shape.Payload)
		}
	}
}

// refusal is why a plan does not take the current message, or nil.
func (p *publisher) refusal(pl *routing.Plan) *message.Refusal {
	if pl.Refusal == nil && pl.IsMapped() {
		return p.Prepare(pl, nil).Refusal
	}
	return pl.Refusal
}

// republish delivers the messages that binds and copies have made. They are retained only if the original may be.
func (p *publisher) republish(prepared *routing.Prepared, mayRetain bool) (got delivery.Outcome) {
	m := &p.Message
	for _, r := range prepared.Messages {
		if r.IsFirst {
			r.By.Rule.Counts.Messages.Add(1)
		}
		if r.Plan.Refusal != nil {
			m.Record(message.Loss{Reason: dropFor(r.Plan.Refusal), Client: p.Who.ID, Topic: r.Plan.Name, Cause: r.Plan.Refusal.Cause, Rule: r.By.Rule})
			got = max(got, delivery.Filtered)
			continue
		}
		p.Count(r.Plan, 1)
		p.NoteOldNames(r.Plan)
		m.With(r.Shape, r.Plan.Names, func() {
			if mayRetain && len(r.Plan.Topics) > 0 {
				p.broker.retained.SetMade(r.Plan.Topics, p.Who, &m.Publication, r.By.Source)
				got = delivery.Accepted
			}
			got = max(got, r.Plan.DeliverOwn(m), r.Plan.DeliverOthers(m), r.Plan.Record(m, p.broker.store))
		})
	}
	for _, miss := range prepared.Misses {
		m.Drop(miss.Miss, miss.By.Rule.ID(), miss.By.Name, miss.By.CopyOf)
		got = max(got, m.Settle(miss.Miss, miss.By.Rule.Kind != virtualtopic.Copy))
	}
	return got
}

// Retry routes again a message on which a rule has failed, to those who have missed it. It implements admin.Broker.
func (r ruleChanges) Retry(rule *virtualtopic.Rule, entry *storage.Entry, done func() storage.Ticket) error {
	if !rule.Maps() && !entry.Body.Expired() {
		return errors.New(rule.ID() + " has no program now that could be tried again; 'vtmq aside " + rule.ID() + " --discard' deletes the messages")
	}
	p, m := r.broker.newPublisher(entry.Origin.Client), entry.Body.Message
	defer p.Close()
	m.Retain, p.Message.IsResent = false, true
	p.Begin(&m)
	pl := p.PlanAgain(rule, entry)
	p.prepare(pl)
	switch refusal := p.refusal(pl); {
	case m.Expired():
		p.drop(pl, &m, message.Loss{Reason: entry.Body.ExpiryReason()})
	case refusal != nil:
		return refusal
	default:
		if err := p.checkSpace(pl, &m); err != nil {
			return err
		}
		p.send(pl, &m, done)
		return nil
	}
	done()
	return nil
}
