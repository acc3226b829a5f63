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

// namedRule is the subscribe rule that h knows by a name. With no h, it is the push of that name.
func (t *Table) namedRule(h *clientSubs, name string) *Rule {
	rules := slices.Clone(t.byName[nameKey{Push, "*", name}])
	if h != nil {
		rules = nil
		for _, scope := range h.scopes() {
			rules = append(rules, t.byName[nameKey{Subscribe, scope, name}]...)
		}
		rules = slices.DeleteFunc(rules, func(r *Rule) bool { return !r.IsFor(h.Client) })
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
// topic fits them all. A parent that has ended fits nothing. h is nil for a push.
func (t Topic) narrow(h *clientSubs, parent string, tests []Test) (_ []Test, fits bool) {
	var c Client
	var named map[string][]*subEntry
	if h != nil {
		c, named = h.Client, h.named
	}
	for depth := 0; parent != ""; depth++ {
		if depth == maxAncestors {
			return nil, false
		}
		if parents := named[parent]; len(parents) > 0 {
			at := slices.IndexFunc(parents, func(held *subEntry) bool { return t.ReceivedBy(c, held.Filter) })
			if at < 0 {
				return nil, false
			}
			name := t.Names[max(0, slices.IndexFunc(t.Names, func(name string) bool { return topic.Overlap(parents[at].Filter, name) }))]
			tests, parent = append(tests, parents[at].tests(name)...), parents[at].Parent
			continue
		}
		rule := t.table.namedRule(h, parent)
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
func (t *Table) checkAncestry(h *clientSubs, settings message.Settings) error {
	for depth, parent := 0, settings.Parent; parent != ""; depth++ {
		switch rule := t.namedRule(h, parent); {
		case parent == settings.Name:
			return fmt.Errorf("parent: %q would be its own ancestor", parent)
		case depth == maxAncestors:
			return fmt.Errorf("parent: a subscription can have at most %d ancestors", maxAncestors)
		case h != nil && len(h.named[parent]) > 0:
			parent = h.named[parent][0].Parent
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
	h := &clientSubs{Client: rule.OwnerClient()}
	if id, ok := rule.OnlyFor(); ok && s != nil && s.byClient[id] != nil && rule.IsFor(s.byClient[id].Client) {
		h = s.byClient[id]
	}
	return t.checkAncestry(h, rule.Settings)
}

// CheckSettings refuses the settings of a SUBSCRIBE, which are the same for all of its subs.
func (t *Table) CheckSettings(s *Subscriptions, c Client, subs []message.Subscription) error {
	h, settings := cmp.Or(s.byClient[c.ID], &clientSubs{Client: c}), subs[0].Settings
	names, conditions := len(h.named), len(h.conditions)
	if old := h.subs[subs[0].String()]; old != nil { // it gives up what it alone has
		if len(h.named[old.Name]) == 1 {
			names--
		}
		if h.conditions[old.When] == 1 {
			conditions--
		}
	}
	if settings.Name != "" && h.named[settings.Name] == nil && names >= maxNames {
		return message.Refuse(message.QuotaExceeded, "a client's subscriptions can have at most %d names", maxNames)
	}
	if settings.When != "" && h.conditions[settings.When] == 0 && conditions >= maxConditions {
		return message.Refuse(message.QuotaExceeded, "a client's subscriptions can have at most %d different conditions", maxConditions)
	}
	for _, held := range h.named[settings.Name] {
		if held.Settings != settings && !slices.ContainsFunc(subs, func(sub message.Subscription) bool { return sub.String() == held.String() }) {
			return message.Refuse(message.Rejected, "the name %q is taken by the subscription to %s", settings.Name, held)
		}
	}
	if err := t.checkAncestry(h, settings); err != nil {
		return message.AsRefusal(err, message.Rejected)
	}
	return nil
}

// Children lists the rules that name r as their parent, and theirs in turn, oldest first.
func (t *Table) Children(r *Rule) []*Rule {
	family, listed := []*Rule{r}, map[*Rule]bool{r: true}
	for i := 0; i < len(family); i++ {
		parent := family[i]
		for child := range t.byParent[nameKey{parent.Kind, "", parent.Name}] {
			h := &clientSubs{Client: child.OwnerClient()}
			if child.Kind == Push {
				h = nil
			}
			if t.namedRule(h, parent.Name) == parent && !listed[child] {
				family, listed[child] = append(family, child), true
			}
		}
	}
	slices.SortFunc(family[1:], oldestFirst)
	return family[1:]
}

// Orphans lists the subscriptions of a client whose parent has ended.
func (t *Table) Orphans(s *Subscriptions, clientID string) (orphans []message.Subscription) {
	h := s.byClient[clientID]
	if h == nil || h.children == 0 {
		return nil
	}
	h.each(func(held *subEntry) {
		if held.Parent != "" && h.named[held.Parent] == nil && t.namedRule(h, held.Parent) == nil {
			orphans = append(orphans, held.Subscription)
		}
	})
	return orphans
}

// OrphanedRules lists the subscribe rules for one client whose parent, one of its MQTT subscriptions, has ended.
func (t *Table) OrphanedRules(s *Subscriptions, c Client, parent string) (orphans []*Rule) {
	h := cmp.Or(s.byClient[c.ID], &clientSubs{Client: c})
	if h.named[parent] != nil || t.namedRule(h, parent) != nil {
		return nil
	}
	for rule := range t.byParent[nameKey{Subscribe, "", parent}] {
		if _, exact := rule.OnlyFor(); exact && rule.IsFor(c) && rule.Owner != ByConfig {
			orphans = append(orphans, rule)
		}
	}
	slices.SortFunc(orphans, oldestFirst)
	return orphans
}

// WithChildren lists the IDs of the clients that have an MQTT subscription with a parent.
func (s *Subscriptions) WithChildren() (clientIDs []string) {
	for id, h := range s.byClient {
		if h.children > 0 {
			clientIDs = append(clientIDs, id)
		}
	}
	return clientIDs
}
