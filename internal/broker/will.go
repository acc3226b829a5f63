package broker

import (
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// publishWill sends a will by the rules now in force, and forgets it in the same commit.
func (b *Broker) publishWill(due registry.Will) {
	p, will := b.newPublisher(due.Client), due.Will
	defer p.Close()
	m := will.Message()
	refuse := func(pl *routing.Plan, reason message.Drop, cause string) {
		p.drop(pl, &m, message.Loss{Reason: reason, Cause: cause})
		b.log.Warn("will refused", "client", p.Who.ID, "user", p.Who.User, "topic", message.Clip(will.Topic), "cause", cause)
		due.Forget()
	}
	if b.hooks.Will != nil {
		changed, err := b.hooks.Will(p.Who, will)
		if err != nil {
			refuse(routing.Refused(will.Topic, nil), message.DropRefused, err.Error())
			return
		}
		will, m = changed, changed.Message()
	}
	p.Begin(&m)
	pl := p.NewPlan(will.Topic)
	if pl.Kind == routing.ByMatch {
		pl = p.planMatch(&m, b.catalogue.Recall)
	}
	for {
		if pl.Kind == routing.ByMeaning { // nothing is learned from a will
			name, err := p.ChooseTopic(pl, m.Payload, b.catalogue.Recall)
			pl = p.planChoice(pl, name, err)
		}
		if p.Observe(pl, m.Payload); pl.IsMapped() {
			p.prepare(pl)
		}
		b.retainMu.Lock()
		if pl = p.Renew(pl); pl.Kind != routing.ByMeaning {
			break
		}
		b.retainMu.Unlock()
	}
	defer b.retainMu.Unlock()
	refusal, isLate := p.refusal(pl), due.LateSince != 0
	if err := wire.CheckStored(will.Topic, will.Properties); err != nil {
		refusal = message.AsRefusal(err, message.Rejected)
	}
	switch {
	case refusal != nil:
		refuse(pl, dropFor(refusal), refusal.Cause)
	case m.Retain && isLate && b.retained.Outdates(pl.Topics, p.Who.ID, due.LateSince):
		p.drop(pl, &m, message.Loss{Reason: message.DropExpired})
		due.Forget()
	default:
		if refusal := p.takeForWill(pl, &m); refusal != nil {
			refuse(pl, message.DropOverQuota, refusal.Cause)
			return
		}
		if p.send(pl, &m, due.Forget); m.Retain && isLate {
			b.retained.NoteLateWill(pl.Topics)
		}
		if b.hooks.WillSent != nil {
			b.hooks.WillSent(p.Who, will)
		}
	}
}
