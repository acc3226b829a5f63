package routing

import (
	"fmt"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
)

// WhyUnreached says why the current message has reached nobody. It leaves out what every message has: its publisher and its name.
func (p *Planner) WhyUnreached(pl *Plan) message.Loss {
	if pl.unreached != nil {
		return *pl.unreached
	}
	if pl.IsMapped() {
		for _, made := range p.Prepare(pl, nil).Messages {
			if made.Plan.unreached != nil {
				return *made.Plan.unreached
			}
		}
	}
	loss := message.Loss{Reason: message.DropNoSubscriber}
	if len(pl.Topics) > 0 {
		if to := &pl.Topics[0]; to.Bind != nil {
			loss.Rule = to.Bind
		} else if len(to.Forwards) > 0 {
			loss.Rule = to.Forwards[0]
		}
	}
	return loss
}

// findWhyUnreached looks for what keeps a plan's messages from those who want them. It returns nil if nobody does. mu is held.
func (p *Planner) findWhyUnreached(pl *Plan) *message.Loss {
	r := p.router
	if pl.Refusal != nil || pl.Own.size()+pl.Others.size()+len(pl.MappedAudiences()) > 0 || p.IsBroker() {
		return nil
	}
	for i := 0; i < len(pl.Topics) && r.ACL() != nil; i++ {
		if denied, count := pl.Topics[i].DeniedReaders(&r.subscriptions, p.Who.ID); count > 0 {
			cause := r.ACL().WhyRead(denied.Client, denied.From)
			if count > 1 {
				cause += fmt.Sprintf("; subscribers that are denied in all: %d", count)
			}
			return &message.Loss{Reason: message.DropReadDenied, Client: denied.Client.ID, Actual: denied.Topic, Cause: cause}
		}
	}
	for _, test := range pl.answers {
		if test.answer == delivery.Yes || test.Condition == nil || test.Rule == nil {
			continue
		}
		verb := "did not pass"
		if test.answer == delivery.Unknown {
			verb = "could not be tested by"
		}
		cause := fmt.Sprintf("it %s the when of the %s %s: %s", verb, test.Rule.Kind, test.Rule.ID(), test.Condition)
		return &message.Loss{Reason: message.DropFiltered, Rule: test.Rule, Cause: cause}
	}
	if pl.Filtered {
		return &message.Loss{Reason: message.DropFiltered}
	}
	return nil
}
