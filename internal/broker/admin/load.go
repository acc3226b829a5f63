package admin

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// With more retained values than this, a start does not wait for those that have yet to move.
const maxValuesAtStart = 10_000

// LoadRules gives the stored rules their counts and backlogs. It comes before the sessions are loaded.
func (a *Admin) LoadRules(snapshot storage.Snapshot) {
	subqueues := map[uint64][]storage.StoredSubqueue{} // by lineage
	for _, q := range snapshot.Subqueues {
		subqueues[q.Lineage] = append(subqueues[q.Lineage], q)
	}
	for _, counts := range snapshot.RuleCounts {
		a.savedCounts[counts.Lineage] = counts
	}
	inForce := map[uint64]bool{}
	for _, rule := range a.o.Rules.Rules() {
		saved := a.savedCounts[rule.Lineage]
		rule.Counts.Messages.Store(saved.Messages)
		rule.Counts.Failures.Store(saved.Failures)
		if err := rule.CheckCharacters(); err != nil {
			a.o.Shared.Log.Warn("a rule has a name under which nothing is delivered; replace or remove it", "rule", rule.ID(), "cause", err.Error())
		}
		a.openOutlet(rule, saved, subqueues[rule.Lineage])
		a.o.Router.LoadRule(rule, saved)
		if inForce[rule.Lineage] = true; rule.Kind == virtualtopic.Proxy {
			a.loadedProxies[rule.Lineage] = a.o.Router.Backlog(rule).Outlet
		}
	}
	for _, counts := range snapshot.RuleCounts {
		if !inForce[counts.Lineage] {
			a.deleteCounts(counts.Lineage)
		}
	}
}

// Recover loads the retained values, and finishes the last change. A crash may have come between
// storing that and moving its topics, descriptions and retained values.
func (a *Admin) Recover(values []retained.Value) error {
	for _, batch := range a.o.Catalogue.ApplyForwards([]string{topic.Rest}, a.o.Rules.Names) {
		batch()
	}
	latest := a.o.History.Latest()
	a.finishMovingDescriptions(latest)
	reversal, err := reversalOf(latest)
	if err != nil {
		return err
	}
	unqueued := slices.DeleteFunc(a.o.Rules.OutboundRules(), func(rule *virtualtopic.Rule) bool {
		return rule.Kind != virtualtopic.Proxy || a.savedCounts[rule.Lineage].RetainedQueued
	})
	switch move := a.o.Retained.Load(values, reversal, a.o.History.Revision()); {
	case move == nil:
	case len(values) > maxValuesAtStart && len(unqueued) == 0:
		a.moveInBackground(move)
	default:
		err = move.Finish(a.step)
	}
	for _, proxy := range unqueued {
		if err == nil {
			err = a.queueRetained(proxy)
		}
	}
	return err
}

// reversalOf is nil unless the change undid a forward or gave it another to.
func reversalOf(entry *storage.Change) (_ *virtualtopic.Reversal, err error) {
	if entry == nil {
		return nil, nil
	}
	forwards := func(specs []storage.NumberedSpec) (rules []*virtualtopic.Rule) {
		for _, spec := range specs {
			if spec.Kind == virtualtopic.Forward && err == nil {
				var rule *virtualtopic.Rule
				rule, err = virtualtopic.Compile(spec.Spec, spec.Number)
				rules = append(rules, rule)
			}
		}
		return rules
	}
	change := virtualtopic.Change{Removed: forwards(entry.Removed)}
	if len(change.Removed) > 0 {
		change.Added = forwards(entry.Added)
	}
	if err != nil {
		return nil, err
	}
	return change.Reversal(entry.Undoes != 0), nil
}

// Start hands the pushes and proxies to the egress.
func (a *Admin) Start(egress Egress) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	a.egress = egress
	for _, o := range a.loadedProxies {
		o.ExpectReturns(true) // the last run may have ended before its messages had come back
	}
	a.updateEgress()
	a.loadedProxies = nil
}

// StartUpkeep has the workers save counts, and remove the rules that have drained or expired.
func (a *Admin) StartUpkeep() {
	workers, router, log := a.o.Workers, a.o.Router, a.o.Shared.Log
	removeDrained := func() {
		if err := a.removeDrained(); err != nil {
			log.Error("cannot remove a rule that has drained", "error", err)
		}
	}
	// The counts of splits, pushes and proxies are saved often, so that they add up after a
	// crash. There can be very many other rules, so theirs wait longer.
	workers.Every(time.Second, func() {
		a.saveCounts(router.BacklogRules)
		removeDrained()
	})
	workers.Every(time.Minute, a.SaveCounts)
	workers.Every(100*time.Millisecond, func() {
		if router.HasBarriers() {
			removeDrained()
			router.ReviewBarriers()
		}
	})
	workers.Every(time.Hour, func() {
		if err := a.ExpireOwnRules(time.Now()); err != nil {
			log.Error("cannot end expired rules", "error", err)
		}
	})
}
