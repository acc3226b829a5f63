package broker

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A pool is what a split or a $share group has beyond any one plan: its backlog and its turns.
type pool struct {
	*session.GroupQueue
	owner storage.Owner
	label string // stands for it in the record of drops

	// routeMu guards these.
	rule    *virtualtopic.Rule     // of a split
	credits map[string]*int64      // of a split's members
	members map[*resident]struct{} // of a $share group

	turnMu sync.Mutex
	turn   int

	hasParked atomic.Bool
	mu        sync.Mutex // held to add to the backlog or take from it
	// parked has the topics that no connected member takes, while others go on, each with its first publisher.
	parked map[string]virtualtopic.Client
	closed bool
}

func (b *Broker) newPool(owner storage.Owner, label string) *pool {
	return &pool{GroupQueue: session.NewGroupQueue(&b.shared, owner, label), owner: owner, label: label}
}

// crowded reports whether a new message may have to wait behind others.
func (p *pool) crowded() bool { return p.Backlogged() || p.hasParked.Load() }

func (p *pool) drop(b *Broker, reason message.Drop, name string) {
	p.Counters.Dropped.Add(1)
	b.shared.Drops.Add(reason, p.label, name, 1)
}

// unpark needs p.mu.
func (p *pool) unpark() {
	p.Unpark()
	p.parked = nil
	p.hasParked.Store(false)
}

// closeIfIdle closes a pool that has no backlog.
func (p *pool) closeIfIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed && p.Backlog() == 0 {
		p.closed = true
		p.Close()
	}
	return p.closed
}

func (b *Broker) endPool(p *pool, reason message.Drop) {
	b.store.BeginAtomic()
	defer b.store.EndAtomic()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.unpark()
	p.Discard(reason)
}

func splitLabel(rule *virtualtopic.Rule) string { return "split " + rule.Topic }

// setSplit gives a split its pool, with fresh turns. routeMu is held for writing.
func (b *Broker) setSplit(rule *virtualtopic.Rule, saved storage.RuleCounts) {
	p := b.splits[rule.Lineage]
	if p == nil {
		p = b.newPool(storage.Owner{Lineage: rule.Lineage}, splitLabel(rule))
		p.Counters.Accepted.Store(saved.Delivered + saved.Dropped)
		p.Counters.Delivered.Store(saved.Delivered)
		p.Counters.Dropped.Store(saved.Dropped)
		b.splits[rule.Lineage] = p
	}
	p.rule, p.credits = rule, make(map[string]*int64, len(rule.Weights))
	credits := make([]int64, len(rule.Weights))
	for id := range rule.Weights {
		p.credits[id] = &credits[len(p.credits)]
	}
}

// share returns the pool of a $share group, which it makes if need be. routeMu is held for writing.
func (b *Broker) share(owner storage.Owner) *pool {
	if b.shares[owner] == nil {
		b.shares[owner] = b.newPool(owner, strings.Join([]string{"$share", owner.Group, owner.Filter}, "/"))
		b.shares[owner].members = map[*resident]struct{}{}
	}
	return b.shares[owner]
}

func ownerOf(sub message.Subscription) storage.Owner {
	return storage.Owner{Group: sub.Group, Filter: sub.Filter}
}

// leaveShare ends a group with its last member [MQTT 5, 4.8.2]. routeMu is held for writing.
func (b *Broker) leaveShare(r *resident, sub message.Subscription) {
	p := b.shares[ownerOf(sub)]
	delete(p.members, r)
	b.checkDeserted(p)
}

// checkDeserted has the dealer end a group that has no member. It stays for its unfinished messages
// while the group goes on under the other name of a forwarded filter.
func (b *Broker) checkDeserted(p *pool) {
	if len(p.members) > 0 || b.shares[p.owner] != p {
		return
	}
	if p.Counters.Counts().Waiting > 0 {
		key := b.rules.ShareKey(p.owner.Group, p.owner.Filter)
		for owner, other := range b.shares {
			if owner.Group == p.owner.Group && len(other.members) > 0 && b.rules.ShareKey(owner.Group, owner.Filter) == key {
				return
			}
		}
	}
	delete(b.shares, p.owner)
	b.deserted = append(b.deserted, p)
	b.wakeDealer()
}

// storedShares has the keys of the $share groups that stored sessions are members of.
func (b *Broker) storedShares(sessions []*storage.StoredSession) map[string]bool {
	keys := map[string]bool{}
	for _, stored := range sessions {
		for _, sub := range stored.Subscriptions {
			if sub.Group != "" {
				keys[b.rules.ShareKey(sub.Group, sub.Filter)] = true
			}
		}
	}
	return keys
}

// poolFor is the pool of a stored lane, or nil if it has none or its split or group is gone.
func (b *Broker) poolFor(owner storage.Owner, shares map[string]bool) *session.GroupQueue {
	switch {
	case owner.Group != "" && shares[b.rules.ShareKey(owner.Group, owner.Filter)]:
		return b.share(owner).GroupQueue
	case b.splits[owner.Lineage] != nil:
		return b.splits[owner.Lineage].GroupQueue
	}
	return nil
}
