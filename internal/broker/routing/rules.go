package routing

import (
	"slices"

	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file changes the rules. The caller keeps other changes out, from Prepare until Apply.

// Prepare checks an edit on the table in force, which stops routing while it lasts.
func (r *Router) Prepare(edit virtualtopic.Edit) (virtualtopic.Change, error) {
	edit.Subscriptions = &r.subscriptions
	r.mu.Lock()
	defer r.unlock()
	return r.rules.Prepare(edit)
}

// PrepareOnCopy is Prepare on a copy of the table, while routing goes on.
func (r *Router) PrepareOnCopy(edit virtualtopic.Edit) (virtualtopic.Change, error) {
	// The edit needs only the subscriptions that could be the parents of its rules.
	edit.Subscriptions = new(virtualtopic.Subscriptions)
	copyParents := func(child virtualtopic.Spec) {
		if child.Parent != "" && edit.Subscriptions.Count(child.Client) == 0 {
			r.mu.RLock()
			defer r.mu.RUnlock()
			for _, sub := range r.subscriptions.Of(child.Client) {
				edit.Subscriptions.Add(r.subscriptions.ClientByID(child.Client), sub)
			}
		}
	}
	for _, spec := range edit.Make {
		copyParents(spec)
	}
	for _, rule := range edit.Restore {
		copyParents(rule.Spec)
	}
	return r.rules.PrepareOnCopy(edit)
}

// ReadAfter is Read with the table as a prepared change would leave it.
func (r *Router) ReadAfter(c virtualtopic.Change, look func(*virtualtopic.Table, *virtualtopic.Subscriptions)) {
	r.inquire(func(in *inquiry) {
		if c.After != nil {
			r.mu.RLock()
			defer r.mu.RUnlock()
			look(c.After.Knowing(in), &r.subscriptions)
			return
		}
		r.mu.Lock()
		defer r.unlock()
		r.rules.WithChange(c, func() { look(r.rules.Knowing(in), &r.subscriptions) })
	})
}

// LoadRule readies a rule that was in the table from the start. A push or proxy has its outlet already.
func (r *Router) LoadRule(rule *virtualtopic.Rule, saved storage.RuleCounts) {
	r.mu.Lock()
	defer r.unlock()
	r.addRule(rule, saved)
}

func (r *Router) addRule(rule *virtualtopic.Rule, saved storage.RuleCounts) {
	r.usePhrase(rule.Phrase())
	switch rule.Kind {
	case virtualtopic.Split:
		r.setSplit(rule, saved)
	case virtualtopic.Proxy:
		r.setBarrier(rule)
	}
}

// Applied is what is left to do for a change that is in force.
type Applied struct {
	// Affected are filters for the names that may now stand for another topic.
	Affected []string
	// CatalogueBatches move the catalogue's topics under those. Each is to be run while the rules stand still.
	CatalogueBatches []func()
	// Ticket is that of what was stored along with it.
	Ticket storage.Ticket
}

// Apply puts a stored change in force, and calls then before any plan follows it. Its pushes and proxies have their
// outlets already, and its phrases are held. affected is that of Applied if the change was prepared on a copy,
// where it is found without stopping anything.
func (r *Router) Apply(c virtualtopic.Change, wide *WideFilters, affected []string, then func(Applied)) {
	r.planning.Lock()
	defer r.planning.Unlock()
	done, foundAgain := r.apply(c, wide, affected)
	if foundAgain {
		done.Ticket = r.SaveWideFilters(wide)
	}
	done.CatalogueBatches = r.catalogue.ApplyForwards(done.Affected, r.rules.Names)
	then(done)
}

// apply also finds the wide filters again, if some client has subscribed while the change was being stored.
func (r *Router) apply(c virtualtopic.Change, wide *WideFilters, affected []string) (done Applied, foundAgain bool) {
	r.mu.Lock()
	defer r.unlock()
	r.rules.Apply(c)
	done.Affected = affected
	if foundAgain = len(wide.forwards) > 0 && wide.revision != r.changes.revision.Load(); foundAgain {
		wide.filters = FindWideFilters(r.rules, &r.subscriptions, wide.forwards...)
	}
	if c.After != nil {
		r.changed(change{everything: true})
	} else {
		for _, rule := range slices.Concat(c.Removed, c.Added) {
			r.changed(change{rule: rule})
		}
		done.Affected = r.rules.AffectedFilters(c)
	}
	for _, rule := range c.Added {
		r.addRule(rule, storage.RuleCounts{})
	}
	r.removeOrphansOf(c.Removed)
	for _, rule := range c.Removed {
		r.releasePhrase(rule.Phrase())
	}
	if len(done.Affected) > 0 {
		r.renames.Add(1)
	}
	return done, foundAgain
}

// removeOrphansOf removes the MQTT subscriptions whose parent was one of rules.
func (r *Router) removeOrphansOf(rules []*virtualtopic.Rule) {
	var clientIDs []string
	for _, rule := range rules {
		if id, exact := rule.OnlyFor(); rule.Name != "" && exact {
			clientIDs = append(clientIDs, id)
		} else if rule.Name != "" {
			clientIDs = r.subscriptions.WithChildren()
			break
		}
	}
	for _, id := range clientIDs {
		if r.sessions[id] != nil {
			r.deleteSubscriptions(id, r.removeOrphans(id))
		}
	}
}

// MarkFormerMembers marks the subscriptions of the clients that a change takes out of splits. It is
// called in the commit that stores the change. The marks have no effect until that is in force.
func (r *Router) MarkFormerMembers(c virtualtopic.Change) {
	if !slices.ContainsFunc(c.Removed, func(rule *virtualtopic.Rule) bool { return rule.Kind == virtualtopic.Split }) {
		return
	}
	r.mu.Lock()
	defer r.unlock()
	for _, d := range r.rules.Departures(&r.subscriptions, c) {
		sub, _ := r.subscriptions.Find(d.Client.ID, d.Subscription) // it may have just left another split
		sub.LeftSplits = sub.LeftSplits.With(d.Split.Lineage)
		r.subscriptions.Add(d.Client, sub)
		r.saveSubscription(d.Client.ID, sub)
	}
}

// A Subscriber is a client that holds a filter for what a subscribe rule offers.
type Subscriber struct {
	Session *session.Session
	// Filters are those of its subscriptions to that which are sent retained values.
	Filters []string
}

// SubscribersOf lists those of a subscribe rule.
func (r *Router) SubscribersOf(rule *virtualtopic.Rule) (subscribers []Subscriber) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for who, subs := range r.subscriptions.SubscribersOf(rule) {
		s := Subscriber{Session: r.sessions[who.ID]}
		for _, sub := range subs {
			if wantsRetained(sub) {
				s.Filters = append(s.Filters, sub.Filter)
			}
		}
		subscribers = append(subscribers, s)
	}
	return subscribers
}
