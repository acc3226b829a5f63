package broker

import (
	"fmt"
	"math"
	"slices"

	"github.com/vtmq/vtmq/virtualtopic"
)

// DiscardAll is the Order.Discard that deletes a backlog of any length.
const DiscardAll = math.MaxInt64

// backlogTotal is how many messages would be lost with rules.
func (b *Broker) backlogTotal(rules []*virtualtopic.Rule) (total int64) {
	for _, rule := range rules {
		total += b.atStake(rule)
	}
	return total
}

func errOutgrown(total, confirmed int64) error {
	return fmt.Errorf("the backlog has %d messages, and discard allows %d, so nothing was deleted; remove with --discard=%[1]d deletes them", total, confirmed)
}

// limitDiscard keeps an edit from deleting more messages than the order allows. A backlog that can
// still grow cannot be counted for good, so its rule only begins to drain, and discardDraining follows.
func (b *Broker) limitDiscard(o Order, edit *virtualtopic.Edit) error {
	grows := func(rule *virtualtopic.Rule) bool { return rule.Kind.HasBacklog() && !rule.Draining }
	switch {
	case o.Discard == DiscardAll:
	case o.Discard == 0 || slices.ContainsFunc(edit.Remove, grows):
		edit.DrainBeforeRemoving()
	default:
		if total := b.backlogTotal(edit.Remove); total > o.Discard {
			return errOutgrown(total, o.Discard)
		}
	}
	return nil
}

// discardDraining removes the rules that a change has left draining, with their backlog, if that is
// no longer than most. Otherwise it says why they stay.
func (b *Broker) discardDraining(change virtualtopic.Change, most int64) (note string, _ error) {
	_, err := b.edit(Order{}, func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		draining := slices.DeleteFunc(slices.Clone(change.Added), func(rule *virtualtopic.Rule) bool {
			return !rule.Draining || table.Rule(rule.ID()) != rule
		})
		if total := b.backlogTotal(draining); total > most {
			note = fmt.Sprintf("%s takes no more messages, but %v", draining[0].ID(), errOutgrown(total, most))
			return virtualtopic.Edit{}, nil
		}
		return virtualtopic.Edit{Remove: draining}, nil
	})
	return note, err
}

// backlogs says what would become of the backlogs of the rules that a change removes.
func (p *previewer) backlogs() {
	var total int64
	counts := make([]int64, len(p.change.Removed))
	for i, rule := range p.change.Removed {
		if counts[i] = p.broker.atStake(rule); !p.goesOn[rule.Lineage] {
			total += counts[i]
		}
	}
	if total <= p.order.Discard {
		p.Discard = total
	}
	for i, rule := range p.change.Removed {
		effect := "goes on under the new rule"
		switch {
		case counts[i] == 0:
			continue
		case p.goesOn[rule.Lineage]:
		case p.Discard > 0:
			effect = "is deleted"
			p.warn("the backlog of %s would be deleted: %d", rule, counts[i])
		case p.order.Discard > 0:
			effect = "is kept, and drains"
			p.warn("the backlog has %d messages, and discard allows %d", total, p.order.Discard)
		default:
			effect = "must drain or be discarded first"
			p.warn("%s has a backlog of %d, so removing it needs discard", rule, counts[i])
		}
		addShort(&p.Queues, TouchedQueue{rule.ID(), counts[i], effect})
	}
}
