package virtualtopic

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// maxAncestors is the longest chain of parents.
	maxAncestors = 8
	// maxNames is how many names the MQTT subscriptions of one client can have.
	maxNames = 1000
	// maxConditions is how many different conditions they can have. Publishers pay for each.
	maxConditions = 100
)

// A nameKey finds the rules that have a name, or have it as parent, among those for some clients.
type nameKey struct {
	kind        Kind
	scope, name string
}

func (r *Rule) nameKey(name string) nameKey { return nameKey{r.Kind, r.clients.scope(), name} }

// namedRule is the subscribe rule that owner knows by a name. With no owner, it is the push of that name.
func (t *Table) namedRule(owner *clientSubs, name string) *Rule {
	rules := slices.Clone(t.byName[nameKey{Push, "*", name}])
	if owner != nil {
		rules = nil
		for _, scope := range owner.scopes() {
			rules = append(rules, t.byName[nameKey{Subscribe, scope, name}]...)
		}
		rules = slices.DeleteFunc(rules, func(r *Rule) bool { return !r.IsFor(owner.Client) })
	}
	if len(rules) == 0 {
		return nil
	}
	return slices.MinFunc(rules, winnerFirst)
}

// matchedBy returns the first name of the topic that a rule's topic or phrase takes for c.
func (t Topic) matchedBy(rule *Rule, c Client) (string, bool) {
	if rule.About != "" {
		return t.Actual(), t.fits(rule.About)
	}
	for _, name := range t.Names {
		if _, ok := rule.from.match(name, c); ok {
			return name, true
		}
	}
	return "", false
}

// narrow adds the conditions of parent and its ancestors to tests, and reports whether the
// topic fits them all. A parent that has ended fits nothing. owner is nil for a push.
func (t Topic) narrow(owner *clientSubs, parent string, tests []Test) (_ []Test, fits bool) {
	var c Client
	var named map[string][]*subEntry
	if owner != nil {
		c, named = owner.Client, owner.named
	}
	for depth := 0; parent != ""; depth++ {
		if depth == maxAncestors {
			return nil, false
		}
		if parents := named[parent]; len(parents) > 0 {
			at := slices.IndexFunc(parents, func(entry *subEntry) bool { return t.ReceivedBy(c, entry.Filter) })
			if at < 0 {
				return nil, false
			}
			name := t.Names[max(0, slices.IndexFunc(t.Names, func(name string) bool { return topic.Overlap(parents[at].Filter, name) }))]
			tests, parent = append(tests, parents[at].tests(name)...), parents[at].Parent
			continue
		}
		rule := t.table.namedRule(owner, parent)
		if rule == nil {
			return nil, false
		}
		name, ok := t.matchedBy(rule, c)
		if !ok {
			return nil, false
		}
		tests, parent = append(tests, rule.tests(name)...), rule.Parent
	}
	return tests, true
}

// checkAncestry refuses settings whose parent is missing, too far down, or their own descendant.
func (t *Table) checkAncestry(owner *clientSubs, settings message.Settings) error {
	for depth, parent := 0, settings.Parent; parent != ""; depth++ {
		switch rule := t.namedRule(owner, parent); {
		case parent == settings.Name:
			return fmt.Errorf("parent: %q would be its own ancestor", parent)
		case depth == maxAncestors:
			return fmt.Errorf("parent: a subscription can have at most %d ancestors", maxAncestors)
		case owner != nil && len(owner.named[parent]) > 0:
			parent = owner.named[parent][0].Parent
		case rule != nil:
			parent = rule.Parent
		default:
			return fmt.Errorf("parent: no subscription of the same client has the name %q", parent)
		}
	}
	return nil
}

// checkParent checks a subscribe rule or push. A rule's parent is a rule that covers the same
// clients, or an MQTT subscription of the one client that it is for.
func (t *Table) checkParent(rule *Rule, s *Subscriptions) error {
	if rule.Kind == Push {
		return t.checkAncestry(nil, rule.Settings)
	}
	// Taken as an ID, a pattern is matched by the patterns that cover it.
	owner := newClientSubs(rule.OwnerClient())
	if id, ok := rule.OnlyFor(); ok && s != nil && s.byClient[id] != nil && rule.IsFor(s.byClient[id].Client) {
		owner = s.byClient[id]
	}
	return t.checkAncestry(owner, rule.Settings)
}

// CheckSettings refuses the settings of a SUBSCRIBE, which are the same for all of its subs.
func (t *Table) CheckSettings(s *Subscriptions, c Client, subs []message.Subscription) error {
	if len(subs) == 0 { // hooks may have refused every filter
		return nil
	}
	owner, settings := cmp.Or(s.byClient[c.ID], newClientSubs(c)), subs[0].Settings
	names, conditions := len(owner.named), len(owner.conditions)
	if old := owner.subs.Get(subs[0].String()); old != nil { // it gives up what it alone has
		if len(owner.named[old.Name]) == 1 {
			names--
		}
		if owner.conditions[old.When] == 1 {
			conditions--
		}
	}
	if settings.Name != "" && owner.named[settings.Name] == nil && names >= maxNames {
		return message.Refuse(message.QuotaExceeded, "a client's subscriptions can have at most %d names", maxNames)
	}
	if settings.When != "" && owner.conditions[settings.When] == 0 && conditions >= maxConditions {
		return message.Refuse(message.QuotaExceeded, "a client's subscriptions can have at most %d different conditions", maxConditions)
	}
	for _, entry := range owner.named[settings.Name] {
		if entry.Settings != settings && !slices.ContainsFunc(subs, func(sub message.Subscription) bool { return sub.String() == entry.String() }) {
			return message.Refuse(message.Rejected, "the name %q is taken by the subscription to %s", settings.Name, entry)
		}
	}
	if err := t.checkAncestry(owner, settings); err != nil {
		return message.AsRefusal(err, message.Rejected)
	}
	return nil
}

// Children lists the rules that name r as their parent, and theirs in turn, oldest first.
func (t *Table) Children(r *Rule) []*Rule {
	family, listed := []*Rule{r}, map[*Rule]bool{r: true}
	for i := 0; i < len(family); i++ {
		parent := family[i]
		for child := range t.byParent[nameKey{parent.Kind, "", parent.Name}].All() {
			owner := newClientSubs(child.OwnerClient())
			if child.Kind == Push {
				owner = nil
			}
			if t.namedRule(owner, parent.Name) == parent && !listed[child] {
				family, listed[child] = append(family, child), true
			}
		}
	}
	slices.SortFunc(family[1:], oldestFirst)
	return family[1:]
}

// Orphans lists the subscriptions of a client whose parent has ended.
func (t *Table) Orphans(s *Subscriptions, clientID string) (orphans []message.Subscription) {
	owner := s.byClient[clientID]
	if owner == nil || owner.children == 0 {
		return nil
	}
	owner.each(func(entry *subEntry) {
		if entry.Parent != "" && owner.named[entry.Parent] == nil && t.namedRule(owner, entry.Parent) == nil {
			orphans = append(orphans, entry.Subscription())
		}
	})
	return orphans
}

// OrphanedRules lists the subscribe rules for one client whose parent, one of its MQTT subscriptions, has ended.
func (t *Table) OrphanedRules(s *Subscriptions, c Client, parent string) (orphans []*Rule) {
	owner := cmp.Or(s.byClient[c.ID], newClientSubs(c))
	if owner.named[parent] != nil || t.namedRule(owner, parent) != nil {
		return nil
	}
	for rule := range t.byParent[nameKey{Subscribe, "", parent}].All() {
		if _, exact := rule.OnlyFor(); exact && rule.IsFor(c) && rule.Owner != ByConfig {
			orphans = append(orphans, rule)
		}
	}
	slices.SortFunc(orphans, oldestFirst)
	return orphans
}

// WithChildren lists the IDs of the clients that have an MQTT subscription with a parent.
func (s *Subscriptions) WithChildren() (clientIDs []string) {
	for id, owner := range s.byClient {
		if owner.children > 0 {
			clientIDs = append(clientIDs, id)
		}
	}
	return clientIDs
}
