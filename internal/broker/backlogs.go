package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file keeps the backlogs of splits, pushes and proxies in step with their rules.

const (
	// drainPatience is how long a removal waits for a backlog that is moving.
	drainPatience = time.Second
	drainPoll     = 10 * time.Millisecond
)

// A Backlog is the state of a split, push or proxy.
type Backlog struct {
	message.Counts
	// Trouble says why a push or proxy is not getting messages out, or what else it cannot do.
	Trouble string `json:"trouble,omitempty"`
}

// openBacklog needs routeMu held for writing.
func (b *Broker) openBacklog(rule *virtualtopic.Rule, saved storage.RuleCounts, lanes []storage.StoredSubqueue) {
	if rule.Kind == virtualtopic.Split {
		b.setSplit(rule, saved)
	} else if rule.Kind.HasBacklog() {
		b.setExit(rule, saved, lanes)
	}
}

// ended lists the rules of a change that no other takes the place of.
func ended(change virtualtopic.Change) []*virtualtopic.Rule {
	goesOn := map[uint64]bool{}
	for _, rule := range change.Added {
		goesOn[rule.Lineage] = true
	}
	return slices.DeleteFunc(slices.Clone(change.Removed), func(rule *virtualtopic.Rule) bool { return goesOn[rule.Lineage] })
}

// closeBacklog discards what a rule that has ended still had. The egress no longer reads it. editMu is held.
func (b *Broker) closeBacklog(rule *virtualtopic.Rule) {
	p, o := b.backlogOf(rule)
	if p != nil {
		b.endPool(p, message.DropDiscarded)
	} else if o != nil {
		o.Delete()
	}
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	delete(b.splits, rule.Lineage)
	delete(b.outlets, rule.Lineage)
	b.endTail(rule.Lineage)
}

// backlogOf returns a split's pool, or the outlet of a push or proxy. Both are nil once the rule has gone.
func (b *Broker) backlogOf(rule *virtualtopic.Rule) (*pool, *outlet.Outlet) {
	if !rule.Kind.HasBacklog() {
		return nil, nil
	}
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return b.splits[rule.Lineage], b.outlets[rule.Lineage]
}

// Backlog is nil for a rule that cannot have one.
func (b *Broker) Backlog(rule *virtualtopic.Rule) *Backlog {
	switch p, o := b.backlogOf(rule); {
	case p != nil:
		return &Backlog{Counts: p.Counters.Counts()}
	case o != nil:
		return &Backlog{o.Counts(), o.Trouble()}
	}
	return nil
}

// atStake is how many messages would be lost with a rule. What a connected member of a split has stays its own.
func (b *Broker) atStake(rule *virtualtopic.Rule) int64 {
	switch p, o := b.backlogOf(rule); {
	case p != nil:
		return int64(p.Backlog())
	case o != nil:
		counts := o.Counts()
		return counts.Waiting + counts.SetAside
	}
	return 0
}

// checkNoBacklog refuses to remove a rule that has one. A rule that keeps up with steady
// traffic is never empty, so it passes once it has sent what it had at first.
func (b *Broker) checkNoBacklog(rule *virtualtopic.Rule) error {
	const polls = 10
	first := b.Backlog(rule)
	for last, poll := first, 0; first != nil; poll++ {
		count := b.atStake(rule)
		if count == 0 || last.SetAside == 0 && last.Delivered+last.Dropped >= first.Accepted {
			break
		}
		time.Sleep(drainPatience / polls)
		now := b.Backlog(rule)
		if poll == polls || now == nil || now.Delivered == last.Delivered {
			return fmt.Errorf("%s still has a backlog of %d; let it drain, or give discard (--discard=%[2]d) to delete those messages", rule, count)
		}
		last = now
	}
	return nil
}

// retire removes the draining rules that have nothing left.
func (b *Broker) retire() error {
	_, err := b.edit(Order{}, func(*virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		for _, rule := range b.queueingRules() {
			// Until the egress has started, nothing knows what is still to come back for a proxy.
			if p, o := b.backlogOf(rule); rule.Draining && b.loadedProxies[rule.Lineage] == nil && (p != nil && p.closeIfIdle() || o != nil && o.CloseIfIdle()) {
				edit.Remove = append(edit.Remove, rule)
			}
		}
		return edit, nil
	})
	return err
}

func (b *Broker) retireOrLog() {
	if err := b.retire(); err != nil {
		b.log.Error("cannot remove a rule that has drained", "error", err)
	}
}

// awaitRetired gives the rules that a change has left draining a moment to go.
func (b *Broker) awaitRetired(change virtualtopic.Change) error {
	lingers := func(rule *virtualtopic.Rule) bool { return rule.Draining && b.Rule(rule.ID()) == rule }
	for deadline := time.Now().Add(drainPatience); slices.ContainsFunc(change.Added, lingers) && time.Now().Before(deadline); {
		if err := b.retire(); err != nil || !slices.ContainsFunc(change.Added, lingers) {
			return err
		}
		time.Sleep(drainPoll)
	}
	return nil
}

// Outlet returns the queue of a push or proxy.
func (b *Broker) Outlet(id string) (*outlet.Outlet, error) {
	rule := b.Rule(id)
	if rule == nil {
		return nil, errNoRule(id)
	}
	if _, o := b.backlogOf(rule); o != nil {
		return o, nil
	}
	return nil, fmt.Errorf("%s sets nothing aside; only a push or proxy does", rule)
}

// Resend queues again all that a push or proxy has set aside. With Discard, the order deletes up to so many instead.
func (b *Broker) Resend(o Order, id string) (Outcome, error) {
	var from *outlet.Outlet
	verb, effect, final, act := "queue again", "goes to the end of the queue", "the messages may have gone out", (*outlet.Outlet).Resend
	if o.Discard > 0 {
		verb, effect, final = "discard", "is deleted", messagesAreGone
		act = func(from *outlet.Outlet) (int, error) { return from.DiscardAside(o.Discard) }
	}
	summary := func(count int64) string { return fmt.Sprintf("%s what %s had set aside: %d", verb, id, count) }
	return b.perform(o, func() (_ *storage.Change, _ *Preview, err error) {
		if from, err = b.Outlet(id); err != nil {
			return nil, nil, err
		}
		count, preview := from.Counts().SetAside, newPreview()
		if o.Discard > 0 {
			count = min(count, o.Discard)
			preview.Discard = count
		}
		preview.Queues = []TouchedQueue{{"set aside by " + id, count, effect}}
		return o.entry(summary(count)), preview, nil
	}, func(entry *storage.Change) error {
		count, err := act(from)
		entry.Summary, entry.Irreversible = summary(int64(count)), final
		return err
	})
}
