package admin

import (
	"cmp"
	"time"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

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

// Recover finishes the last change. A crash may have come between storing that and moving its topics
// and descriptions, or queueing retained values for proxies.
//
// It leaves the catalogue's plain topics to renameTopics, which must be run once and may run while the broker serves.
func (a *Admin) Recover() (renameTopics func(), _ error) {
	batches := a.o.Catalogue.ApplyForwards([]string{topic.Rest}, a.o.Rules.Names)
	latest := a.o.History.Latest()
	a.finishMovingDescriptions(latest)
	if err := a.finishQueueing(latest); err != nil {
		return nil, err
	}
	a.moveDone = make(chan struct{})
	return func() {
		for _, batch := range batches {
			if a.o.Workers.Err() == nil {
				a.o.Broker.InOrder(batch)
			}
		}
		a.editMu.Lock()
		defer a.editMu.Unlock()
		close(a.moveDone)
		a.moveDone = nil
	}, nil
}

// ExpireDisplaced deletes the displaced retained values that no change can bring back any more.
func (a *Admin) ExpireDisplaced() error {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	if a.moveDone != nil {
		return nil
	}
	return a.o.Retained.ExpireDisplaced(func() map[uint64]bool {
		lineages := map[uint64]bool{}
		for _, rule := range a.o.Rules.Unsorted() {
			lineages[rule.Lineage] = true
		}
		for _, entry := range a.o.History.Entries() {
			for _, spec := range entry.Removed {
				lineages[cmp.Or(spec.Lineage, spec.Number)] = true
			}
		}
		return lineages
	})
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
		if err := a.ExpireDisplaced(); err != nil {
			log.Error("cannot delete displaced retained values", "error", err)
		}
	})
}
