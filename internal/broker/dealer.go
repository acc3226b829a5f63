package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// dealBatch is how many messages move between looks at whether the members have room.
	dealBatch = 64
	// maxDeal is how many move in one commit.
	maxDeal = 16 * dealBatch
	// maxParked is how many topics of a pool can wait aside. Past it the whole backlog waits.
	maxParked = 10_000
)

// A dealer hands the pools' backlogs to their members, no faster than the quickest takes them,
// so that a member which returns later still gets its share.
type dealer struct {
	publisher
	known map[dealKey]*plan // each has one group
}

type dealKey struct {
	pool *pool
	storage.Origin
}

func (b *Broker) wakeDealer() { wake(b.dealerCall) }

// callDealer is for a change that may give a backlog a member. routeMu is held.
func (b *Broker) callDealer() {
	b.wakeRouter()
	if len(b.splits)+len(b.shares) > 0 {
		b.wakeDealer()
	}
}

// round takes one step for each pool, and reports whether there is more to do at once.
func (d *dealer) round() (more bool) {
	b := d.broker
	defer d.flush()
	b.routeMu.Lock()
	for _, p := range b.shares {
		b.checkDeserted(p)
	}
	deserted, attended := b.deserted, b.attendedPools()
	b.deserted = nil
	b.routeMu.Unlock()

	for _, p := range deserted {
		b.endPool(p, message.DropSessionEnded)
	}
	for p, members := range attended {
		d.reviewParked(p)
		if err := p.Load(); err != nil {
			b.log.Error("cannot read a backlog", "of", clip(p.label), "error", err)
			continue
		}
		more = d.deal(p, members) || more
		if d.flush(); b.store.Behind() && b.store.Wait(b.store.Latest()) != nil {
			return false
		}
	}
	if len(attended) == 0 {
		d.known = nil
	}
	return more
}

// attendedPools has the connected members of each pool that has some, and a backlog. routeMu is held.
func (b *Broker) attendedPools() map[*pool][]*session.Session {
	attended := map[*pool][]*session.Session{}
	for _, p := range b.splits {
		if !p.crowded() {
			continue
		}
		for id, weight := range p.rule.Weights {
			if r := b.residents[id]; r != nil && weight > 0 && r.Online() && b.subscriptions.Count(id) > 0 {
				attended[p] = append(attended[p], r.Session)
			}
		}
	}
	var online map[string][]*session.Session // by the key of the group
	for owner, p := range b.shares {
		if !p.crowded() {
			continue
		}
		if online == nil {
			online = b.onlineShares()
		}
		if members := online[b.rules.ShareKey(owner.Group, owner.Filter)]; members != nil {
			attended[p] = members
		}
	}
	return attended
}

func (b *Broker) onlineShares() map[string][]*session.Session {
	online := map[string][]*session.Session{}
	for owner, p := range b.shares {
		key := b.rules.ShareKey(owner.Group, owner.Filter)
		for r := range p.members {
			if r.Online() {
				online[key] = append(online[key], r.Session)
			}
		}
	}
	return online
}

// planFor finds the members of a pool for one of its messages.
func (d *dealer) planFor(p *pool, origin storage.Origin) (*plan, *group) {
	key := dealKey{p, origin}
	pl := d.known[key]
	if pl == nil || !d.valid(pl) {
		if d.known == nil || len(d.known) >= maxPlans {
			d.known = map[dealKey]*plan{}
		}
		pl = d.broker.planDeal(p, origin)
		d.known[key] = pl
	}
	return pl, pl.own.steered.groups[0]
}

func (b *Broker) planDeal(p *pool, origin storage.Origin) *plan {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	to := b.rules.Topic(b.rules.Actual(origin.Topic), origin.Topic)
	var found virtualtopic.Group
	switch {
	case p.rule == nil:
		found = b.rules.ShareGroup(&b.subscriptions, to, p.owner.Group, p.owner.Filter)
	case b.splits[p.owner.Lineage] == p:
		found = b.rules.SplitGroup(&b.subscriptions, origin.ID, to, p.rule)
	default:
		found.AwaitsMembers = true // it is about to be discarded
	}
	g := b.groupOf(found, origin.Client)
	g.origin, g.key, g.pools = origin, cmp.Or(g.key, origin.Topic), append(g.pools, p)
	pl := &plan{name: origin.Topic, revision: b.changes.revision.Load(), names: to.Names, topics: []virtualtopic.Topic{to}}
	pl.own.steer().groups = []*group{g}
	return pl
}

// reviewParked puts what is parked back in the backlog, once some of it has a member.
func (d *dealer) reviewParked(p *pool) {
	p.mu.Lock()
	parked := maps.Clone(p.parked)
	p.mu.Unlock()
	for name, publisher := range parked {
		// The publisher matters: a member with No Local would leave the message parked again.
		if _, g := d.planFor(p, storage.Origin{Topic: name, Client: publisher}); g.anyOnline() || len(g.members) == 0 && !g.awaited {
			p.mu.Lock()
			p.unpark()
			p.mu.Unlock()
			return
		}
	}
}

// deal moves messages to members, in the commit that takes them off the backlog.
func (d *dealer) deal(p *pool, members []*session.Session) (more bool) {
	b := d.broker
	b.store.BeginAtomic()
	defer b.store.EndAtomic()
	p.mu.Lock()
	defer p.mu.Unlock()
	for dealt := 1; dealt <= maxDeal; dealt++ {
		if len(p.parked) >= maxParked {
			return false
		}
		entry, ok := p.Take()
		if !ok {
			return p.Backlogged()
		}
		d.place(p, &entry)
		// Any member counts, since its topics may wait behind those of one that has stalled.
		if dealt%dealBatch == 0 && !slices.ContainsFunc(members, func(s *session.Session) bool { return s.HasRoomFor(p.GroupQueue) }) {
			return false // a member calls when it has room
		}
	}
	return true
}

func (d *dealer) place(p *pool, entry *storage.Entry) {
	b, name := d.broker, entry.Origin.Topic
	if entry.Body.Expired() {
		p.drop(b, entry.Body.ExpiryReason(), name)
		return
	}
	pl, g := d.planFor(p, *entry.Origin)
	d.publication.BeginQueued(pl.names, entry)
	d.subject.Begin(&entry.Body.Message, entry.Origin.ID, entry.Origin.User)
	_, parked := p.parked[g.key]
	switch {
	case len(g.members) == 0 && !g.awaited:
		p.drop(b, message.DropNoSubscriber, name)
	case !g.judge(&d.publisher):
		p.drop(b, message.DropFiltered, name)
	case parked:
		p.Park(entry.Origin, &d.publication)
	case g.give(p, &d.publisher):
	case g.conditional && g.anyOnline():
		g.giveAway(p, &d.publisher) // waiting for the one who wants it would hold up its topic for the others
	default:
		if p.parked == nil {
			p.parked = map[string]virtualtopic.Client{}
		}
		p.parked[g.key] = entry.Origin.Client
		p.hasParked.Store(true)
		p.Park(entry.Origin, &d.publication)
	}
}
