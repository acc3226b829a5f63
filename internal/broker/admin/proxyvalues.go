package admin

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A proxy sends its remote the retained values that it finds when it is made, and those that a forward brings to its
// topics later. Its counts say whether either is still to do, so that the next start can finish it. editMu is held.

func (a *Admin) proxies() []*virtualtopic.Rule {
	return slices.DeleteFunc(a.o.Rules.OutboundRules(), func(rule *virtualtopic.Rule) bool { return rule.Kind != virtualtopic.Proxy })
}

// queueValues queues the values under filters whose topic has a proxy, if wanted accepts them.
func (a *Admin) queueValues(filters []string, wanted func(value *retained.Value, proxy *virtualtopic.Rule) bool) error {
	return a.o.Retained.Each(filters, func(value *retained.Value, names []string) bool {
		proxy, _ := a.o.Rules.ProxyOf(names)
		return proxy != nil && wanted(value, proxy)
	}, func(values []*retained.Value) error {
		return a.step(func() { a.o.Retained.QueueForProxies(values) })
	})
}

// queueRetained queues the values of a new proxy's topics, and stores that this is done.
func (a *Admin) queueRetained(proxy *virtualtopic.Rule) error {
	err := a.queueValues([]string{proxy.Filter()}, func(_ *retained.Value, inCharge *virtualtopic.Rule) bool { return inCharge == proxy })
	if err != nil {
		return err
	}
	counts := a.savedCounts[proxy.Lineage]
	counts.Lineage, counts.RetainedQueued = proxy.Lineage, true
	return a.o.Store.Wait(a.putCounts(counts))
}

// redirected lists the forwards of a change by which values come to other topics.
func redirected(change virtualtopic.Change, isUndo bool) []*virtualtopic.Rule {
	_, added := change.Forwards()
	return append(added, change.Reverted(isUndo)...)
}

// setForwarding stores for each proxy whether queueForwarded is still to do.
func (a *Admin) setForwarding(forwarding bool) {
	for _, proxy := range a.proxies() {
		if counts := a.savedCounts[proxy.Lineage]; counts.Forwarding != forwarding {
			counts.Lineage, counts.Forwarding = proxy.Lineage, forwarding
			a.putCounts(counts)
		}
	}
}

// queueForwarded queues the values that the change of some forwards has brought to topics with a proxy.
func (a *Admin) queueForwarded(forwards []*virtualtopic.Rule) error {
	proxies := slices.DeleteFunc(a.proxies(), func(proxy *virtualtopic.Rule) bool { return !a.savedCounts[proxy.Lineage].Forwarding })
	if len(proxies) == 0 {
		return nil
	}
	var filters []string
	var oldNames topic.Index[*virtualtopic.Rule]
	for _, forward := range forwards {
		if slices.ContainsFunc(a.o.Rules.AllNames(forward.Filter()), func(names string) bool {
			return slices.ContainsFunc(proxies, func(proxy *virtualtopic.Rule) bool { return topic.Overlap(proxy.Filter(), names) })
		}) {
			filters = append(filters, forward.Filter())
			oldNames.Add(forward.Filter(), forward)
		}
	}
	err := a.queueValues(filters, func(value *retained.Value, proxy *virtualtopic.Rule) (passes bool) {
		note := func(name string) {
			oldNames.Overlapping(name, func(forward *virtualtopic.Rule) { passes = passes || forward.Matches(name) })
		}
		note(value.Name)
		a.o.Rules.Follow(value.Name, func(_ *virtualtopic.Rule, _, to string) { note(to) })
		return passes && slices.Contains(proxies, proxy)
	})
	if err == nil {
		a.setForwarding(false)
	}
	return err
}

// finishQueueing does what the last run has left undone. latest is the last entry of the history, or nil.
func (a *Admin) finishQueueing(latest *storage.Change) (err error) {
	for _, proxy := range a.proxies() {
		if err == nil && !a.savedCounts[proxy.Lineage].RetainedQueued {
			err = a.queueRetained(proxy)
		}
	}
	if err != nil || latest == nil || !slices.ContainsFunc(a.proxies(), func(proxy *virtualtopic.Rule) bool { return a.savedCounts[proxy.Lineage].Forwarding }) {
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
