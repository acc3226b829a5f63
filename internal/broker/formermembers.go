package broker

import (
	"slices"

	"github.com/vtmq/vtmq/virtualtopic"
)

// maxFormerMembers is where the list of a split's former members is cut off.
const maxFormerMembers = 1000

func isSplit(rule *virtualtopic.Rule) bool { return rule.Kind == virtualtopic.Split }

// markFormerMembers marks the subscriptions of the clients that a change takes out of splits. It is called
// within the Hold that stores the change. The marks have no effect until that is in force.
func (b *Broker) markFormerMembers(change virtualtopic.Change) {
	if !slices.ContainsFunc(change.Removed, isSplit) {
		return
	}
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	for _, d := range b.rules.Departures(&b.subscriptions, change) {
		sub, _ := b.subscriptions.Find(d.Client.ID, d.Subscription) // it may have just left another split
		sub.LeftSplits = sub.LeftSplits.With(d.Split.Lineage)
		b.subscriptions.Add(d.Client, sub)
		if r := b.residents[d.Client.ID]; r.Persistent() {
			b.store.SaveSubscription(r.id, sub)
		}
	}
}

// FormerMembers lists the clients that get nothing of a split's topics because they were taken out of it.
func (b *Broker) FormerMembers(split *virtualtopic.Rule) []string {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	if b.rules.Rule(split.ID()) != split || split.Draining {
		return nil
	}
	former := b.rules.FormerMembers(&b.subscriptions, split)
	return former[:min(len(former), maxFormerMembers)]
}

// formerMembers warns of the clients that a change of splits would stop, or start again.
func (p *previewer) formerMembers() {
	b := p.broker
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	warn := func(clientID, effect string, split *virtualtopic.Rule) {
		p.clients[clientID] = true
		p.warn("%s would get "+effect, clientID, split.Topic)
	}
	const nothing = "nothing of %s until it subscribes anew"
	for _, d := range b.rules.Departures(&b.subscriptions, p.change) {
		if b.rules.ReceivesFromSplit(d) {
			warn(d.Client.ID, nothing, d.Split)
		}
	}
	wasInForce := map[uint64]bool{}
	for _, rule := range p.change.Removed {
		if wasInForce[rule.Lineage] = !rule.Draining; isSplit(rule) && !rule.Draining && !p.goesOn[rule.Lineage] {
			for _, id := range b.rules.FormerMembers(&b.subscriptions, rule) {
				warn(id, "every message of %s again", rule)
			}
		}
	}
	for _, rule := range p.change.Added {
		if isSplit(rule) && !rule.Draining && !wasInForce[rule.Lineage] { // it comes back by an undo
			for _, id := range b.rules.FormerMembers(&b.subscriptions, rule) {
				warn(id, nothing, rule)
			}
		}
	}
}
