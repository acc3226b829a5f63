package virtualtopic

import (
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// maxOutboundRules bounds the pushes, proxies and bridges together, since each has a worker and two queues.
const maxOutboundRules = 1000

// RemoteFilter matches a proxy's or bridge's topics on its remote. It matches others too if a placeholder is part of a level.
func (r *Rule) RemoteFilter() string { return r.to[0].filter }

// RemoteName is what a rule's remote calls a topic, given the name that the rule matched.
func (r *Rule) RemoteName(name string) (string, bool) {
	return translate(name, r.from, r.to[0], Client{})
}

// LocalName undoes RemoteName. Given a filter, it returns one.
func (r *Rule) LocalName(remoteName string) (string, bool) {
	name, ok := translate(remoteName, r.to[0], r.from, Client{})
	return filterOf(name), ok
}

// Filter is the narrowest MQTT filter that covers a rule's from or topic. Matches tells exactly which names those are.
func (r *Rule) Filter() string { return r.from.filter }

// checkOutbound checks a push, proxy or bridge that is already in the table.
func (t *Table) checkOutbound(rule *Rule) (err error) {
	if len(t.outbound) > maxOutboundRules {
		return fmt.Errorf("a broker can have at most %d pushes, proxies and bridges", maxOutboundRules)
	}
	if rule.Kind != Proxy {
		return nil
	}
	mine := rule.RemoteFilter()
	for _, other := range t.ProxiesTo(rule.Remote, mine) {
		if theirs := other.RemoteFilter(); !topic.Covers(mine, theirs) && !topic.Covers(theirs, mine) {
			return fmt.Errorf("it shares some topics on %s with %s, and the remote could send those twice", rule.Remote, other)
		}
	}
	return nil
}

// OutboundRules lists the pushes, proxies and bridges, oldest first.
func (t *Table) OutboundRules() []*Rule {
	return slices.SortedFunc(slices.Values(t.outbound), oldestFirst)
}

// ProxiesTo lists the proxies to a remote that overlap one of its names or filters.
func (t *Table) ProxiesTo(remote, filter string) []*Rule {
	return slices.DeleteFunc(ranked(&t.proxiesTo, filter), func(r *Rule) bool { return r.Remote != remote })
}

// ProxyOf returns the proxy that wins for a topic with these names, if any, and the name that it matched.
func (t *Table) ProxyOf(names []string) (rule *Rule, name string) {
	if t.proxies.Empty() || Reserved(names[0]) {
		return nil, ""
	}
	for _, rm := range matching(names, func(name string) []*Rule { return ranked(&t.proxies, name) }, Client{}) {
		if _, fits := rm.rule.RemoteName(names[rm.name]); fits && (rule == nil || winnerFirst(rm.rule, rule) < 0) {
			rule, name = rm.rule, names[rm.name]
		}
	}
	return rule, name
}

// LocalNames lists the names here of a remote's topic: one for each proxy that is in charge of it.
func (t *Table) LocalNames(remote, remoteName string) (names []string) {
	for _, rule := range t.ProxiesTo(remote, remoteName) {
		if name, ok := rule.LocalName(remoteName); ok && !Reserved(name) {
			// A draining proxy still brings back what it sends out.
			if winner, _ := t.ProxyOf(t.Names(name)); winner == rule || winner == nil && rule.Draining {
				names = append(names, name)
			}
		}
	}
	return names
}

// ResolveFromRemote is Resolve for a message from a remote, which comes to some names by proxies, and through some
// bridges. It never goes to a proxy again, so copies cannot make it loop between brokers.
func (t *Table) ResolveFromRemote(names []string, bridged []Crossing, options ResolveOptions) ([]Topic, error) {
	rs := resolver{table: t, ResolveOptions: options}
	for _, name := range names {
		rs.reach(name, nil)
	}
	for i := range rs.topics {
		rs.topics[i].Proxy, rs.topics[i].remote = nil, false
	}
	rs.fromRemote = true
	rs.arrive(bridged)
	return rs.copy(Client{})
}

// A PushTarget is a push, proxy or bridge that takes a topic, with the name that it matched and the conditions that the
// results of its Mapping must pass.
type PushTarget struct {
	Rule    *Rule
	Name    string
	Tests   []Test
	Mapping *Mapping
}

// Pushes lists the pushes of a topic.
func (t Topic) Pushes() (targets []PushTarget) {
	table := t.table
	if table.pushes.Empty() && table.pushAbouts.Empty() {
		return nil
	}
	var rules []*Rule
	for _, name := range t.Names {
		rules = append(rules, ranked(&table.pushes, name)...)
	}
	for _, phrase := range t.phrases {
		if topic.TenantOf(t.Actual()) == "" {
			rules = append(rules, ranked(&table.pushAbouts, Escape(phrase))...)
		}
	}
	slices.SortFunc(rules, oldestFirst)
	for _, rule := range slices.Compact(rules) {
		name, _ := t.matchedBy(rule, Client{})
		if tests, fits := t.narrow(nil, rule.Parent, rule.tests(name)); !fits {
			t.traceStep(Step{Event: OutsideParent, Rule: rule})
		} else if rule.Maps() {
			targets = append(targets, PushTarget{rule, name, nil, t.through(rule, name, tests)})
		} else {
			targets = append(targets, PushTarget{rule, name, tests, t.ShapeOf(name)})
		}
	}
	return targets
}
