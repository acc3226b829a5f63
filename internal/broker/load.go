package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// With more retained values than this, a start does not wait for those that have yet to move.
const maxValuesAtStart = 10_000

// load takes over what the store holds. Nothing else runs yet.
func (b *Broker) load(snapshot storage.Snapshot) error {
	lanes := map[uint64][]storage.StoredSubqueue{} // by line
	for _, lane := range snapshot.Subqueues {
		lanes[lane.Lineage] = append(lanes[lane.Lineage], lane)
	}
	for name, count := range snapshot.Damaged {
		b.shared.Drops.Add(message.DropDamaged, "", name, count)
	}
	b.loadRules(snapshot, lanes)
	for _, held := range snapshot.Held {
		b.openHeld(held)
	}
	for _, seen := range snapshot.LastSeen {
		b.seen[seen.Client] = seen.At
	}
	b.loadSessions(snapshot)
	// A crash may have come between storing a forward and moving its topics and retained values.
	for _, batch := range b.catalogue.ApplyForwards([]string{topic.Rest}, b.rules.Names) {
		batch()
	}
	b.settleDescriptions(b.history.Latest()) // it may also have cut short an undo, or a change of a forward's to
	reversal, err := b.lastReversal()
	if err != nil {
		return err
	}
	uncarried := slices.DeleteFunc(b.rules.OutboundRules(), func(rule *virtualtopic.Rule) bool {
		return rule.Kind != virtualtopic.Proxy || b.tallies[rule.Lineage].RetainedQueued
	})
	unsettled, strayed := b.loadRetained(snapshot.Retained), b.beginReturn(reversal)
	b.retained.moving = len(unsettled)+len(strayed) > 0
	finish := func() error { return cmp.Or(b.finishReturn(strayed), b.settle(unsettled)) }
	if b.retained.moving && len(snapshot.Retained) > maxValuesAtStart && len(uncarried) == 0 {
		b.moveInBackground(finish)
		return nil
	}
	err = finish()
	for _, rule := range uncarried {
		if err == nil {
			err = b.carryRetained(rule)
		}
	}
	return err
}

// lastReversal is nil unless the last change undid a forward or gave it another to.
func (b *Broker) lastReversal() (_ *virtualtopic.Reversal, err error) {
	latest := b.history.Latest()
	if latest == nil {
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
	change := virtualtopic.Change{Removed: forwards(latest.Removed)}
	if len(change.Removed) > 0 {
		change.Added = forwards(latest.Added)
	}
	if err != nil {
		return nil, err
	}
	return change.Reversal(latest.Undoes != 0), nil
}

func (b *Broker) loadRules(snapshot storage.Snapshot, lanes map[uint64][]storage.StoredSubqueue) {
	for _, tally := range snapshot.RuleCounts {
		b.tallies[tally.Lineage] = tally
	}
	inForce := map[uint64]bool{}
	for _, rule := range b.rules.Rules() {
		saved := b.tallies[rule.Lineage]
		rule.Counts.Messages.Store(saved.Messages)
		rule.Counts.Failures.Store(saved.Failures)
		b.usePhrase(rule.About)
		if err := rule.CheckCharacters(); err != nil {
			b.log.Warn("a rule has a name under which nothing is delivered; replace or remove it", "rule", rule.ID(), "cause", err.Error())
		}
		b.openBacklog(rule, saved, lanes[rule.Lineage])
		if inForce[rule.Lineage] = true; rule.Kind == virtualtopic.Proxy {
			b.loadedProxies[rule.Lineage] = rule
		}
	}
	for _, tally := range snapshot.RuleCounts {
		if !inForce[tally.Lineage] {
			b.forgetTally(tally.Lineage)
		}
	}
	for _, use := range snapshot.OldNames {
		b.oldNames.insert(use)
	}
	for _, wide := range snapshot.WideFilters {
		b.wideFilters.insert(wide)
	}
}

// loadSessions gives each lane to its session. Failing that it goes to its pool, or is deleted.
func (b *Broker) loadSessions(snapshot storage.Snapshot) {
	bySession := make(map[uint64][]session.StoredSubqueue, len(snapshot.Sessions))
	for _, stored := range snapshot.Sessions {
		bySession[stored.ID] = nil
	}
	shares := b.storedShares(snapshot.Sessions)
	for _, lane := range snapshot.Subqueues {
		pool := b.poolFor(lane.Owner, shares)
		switch _, inSession := bySession[lane.Session]; {
		case inSession:
			bySession[lane.Session] = append(bySession[lane.Session], session.StoredSubqueue{StoredSubqueue: lane, GroupQueue: pool})
		case pool != nil:
			pool.Restore(lane)
		case b.outlets[lane.Lineage] == nil:
			b.store.DeleteSubqueue(lane.ID)
			b.store.OpenQueue(lane.ID, nil).Drop()
		}
	}
	for _, stored := range snapshot.Sessions {
		b.restore(stored, bySession[stored.ID])
	}
}

// rankPatience bounds the wait for backlogs to be indexed. Past it, priorities take effect a little later.
const rankPatience = 2 * time.Second

// rank readies sessions for priorities. No lock is held.
func rank(sessions []*session.Session) {
	indexed := make([]<-chan struct{}, len(sessions))
	for i, s := range sessions {
		indexed[i] = s.EnablePriorities()
	}
	patience := time.After(rankPatience)
	for _, done := range indexed {
		select {
		case <-done:
		case <-patience:
			return
		}
	}
}
