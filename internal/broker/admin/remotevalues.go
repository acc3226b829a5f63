package admin

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A proxy or bridge sends its remote the retained values that it finds when it is made, and those that a forward brings to its
// topics later. Its counts say whether either is still to do, so that the next start can finish it. editMu is held.

func sendsValues(rule *virtualtopic.Rule) bool { return rule.Kind.HasRemote() && rule.Sends() }

func (a *Admin) senders() []*virtualtopic.Rule {
	return slices.DeleteFunc(a.o.Rules.OutboundRules(), func(rule *virtualtopic.Rule) bool { return !sendsValues(rule) })
}

// queueValues has some rules queue the values under filters that pass a test.
func (a *Admin) queueValues(senders []*virtualtopic.Rule, filters []string, passes func(*retained.Value) bool) error {
	wanted := func(value *retained.Value, to virtualtopic.PushTarget) bool {
		// The remote has the original of what a bridge has unmapped.
		return slices.Contains(senders, to.Rule) && (to.Rule.Kind == virtualtopic.Proxy || value.MadeFrom != to.Rule.FromRemote())
	}
	queue := func(values []*retained.Value) error {
		return a.step(func() { a.o.Retained.QueueForRemotes(values, wanted) })
	}
	if system := a.o.Retained.System(filters...); len(system) > 0 {
		if err := queue(system); err != nil {
			return err
		}
	}
	return a.o.Retained.Each(filters, func(value *retained.Value, _ []string) bool { return passes(value) }, queue)
}

// queueRetained queues the values of a new rule's topics, and stores that this is done.
func (a *Admin) queueRetained(rule *virtualtopic.Rule) error {
	if err := a.queueValues([]*virtualtopic.Rule{rule}, []string{rule.Filter()}, func(*retained.Value) bool { return true }); err != nil {
		return err
	}
	counts := a.savedCounts[rule.Lineage]
	counts.Lineage, counts.RetainedQueued = rule.Lineage, true
	return a.o.Store.Wait(a.putCounts(counts))
}

// redirected lists the forwards of a change by which values come to other topics.
func redirected(change virtualtopic.Change, isUndo bool) []*virtualtopic.Rule {
	_, added := change.Forwards()
	return append(added, change.Reverted(isUndo)...)
}

// setForwarding stores for each sender whether queueForwarded is still to do.
func (a *Admin) setForwarding(forwarding bool) {
	for _, sender := range a.senders() {
		if counts := a.savedCounts[sender.Lineage]; counts.Forwarding != forwarding {
			counts.Lineage, counts.Forwarding = sender.Lineage, forwarding
			a.putCounts(counts)
		}
	}
}

// queueForwarded queues the values that the change of some forwards has brought to topics with a sender.
func (a *Admin) queueForwarded(forwards []*virtualtopic.Rule) error {
	senders := slices.DeleteFunc(a.senders(), func(sender *virtualtopic.Rule) bool { return !a.savedCounts[sender.Lineage].Forwarding })
	if len(senders) == 0 {
		return nil
	}
	var filters []string
	var oldNames topic.Index[*virtualtopic.Rule]
	for _, forward := range forwards {
		if slices.ContainsFunc(a.o.Rules.AllNames(forward.Filter()), func(names string) bool {
			return slices.ContainsFunc(senders, func(sender *virtualtopic.Rule) bool { return topic.Overlap(sender.Filter(), names) })
		}) {
			filters = append(filters, forward.Filter())
			oldNames.Add(forward.Filter(), forward)
		}
	}
	err := a.queueValues(senders, filters, func(value *retained.Value) (passes bool) {
		note := func(name string) {
			oldNames.Overlapping(name, func(forward *virtualtopic.Rule) { passes = passes || forward.Matches(name) })
		}
		note(value.Name)
		a.o.Rules.Follow(value.Name, func(_ *virtualtopic.Rule, _, to string) { note(to) })
		return passes
	})
	if err == nil {
		a.setForwarding(false)
	}
	return err
}

// finishQueueing does what the last run has left undone. latest is the last entry of the history, or nil.
func (a *Admin) finishQueueing(latest *storage.Change) (err error) {
	for _, sender := range a.senders() {
		if err == nil && !a.savedCounts[sender.Lineage].RetainedQueued {
			err = a.queueRetained(sender)
		}
	}
	if err != nil || latest == nil || !slices.ContainsFunc(a.senders(), func(sender *virtualtopic.Rule) bool { return a.savedCounts[sender.Lineage].Forwarding }) {
		return err
	}
	forwards := func(specs []storage.NumberedSpec) (rules []*virtualtopic.Rule) {
		for _, spec := range specs {
			if spec.Kind == virtualtopic.Forward && err == nil {
				var rule *virtualtopic.Rule
				rule, err = virtualtopic.Compile(*spec.Spec, spec.Number)
				rules = append(rules, rule)
			}
		}
		return rules
	}
	change := virtualtopic.Change{Removed: forwards(latest.Removed), Added: forwards(latest.Added)}
	if err != nil {
		return err
	}
	return a.queueForwarded(redirected(change, latest.Undoes != 0))
}
