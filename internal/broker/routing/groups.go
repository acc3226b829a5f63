package routing

import (
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A split is what the Router keeps for a split rule.
type split struct {
	queue   *sharegroup.Queue
	rule    *virtualtopic.Rule
	credits sharegroup.Credits
}

// A share is what the Router keeps for one filter of a $share group.
type share struct {
	queue   *sharegroup.Queue
	members map[*session.Session]struct{}
}

func ownerOf(sub message.Subscription) storage.Owner {
	return storage.Owner{Group: sub.Group, Filter: sub.Filter}
}

// HasGroups reports whether there is any split or $share group. It takes no lock.
func (r *Router) HasGroups() bool { return r.hasGroups.Load() }

// GroupQueues lists those of all splits and $share groups.
func (r *Router) GroupQueues() (queues []*sharegroup.Queue) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, s := range r.splits {
		queues = append(queues, s.queue)
	}
	for _, s := range r.shares {
		queues = append(queues, s.queue)
	}
	return queues
}

// StoredGroups returns a function that finds the queue which a stored subqueue belongs to. That is
// nil if its split is gone, or if none of the stored sessions is a member of its $share group.
func (r *Router) StoredGroups(sessions []*storage.StoredSession) func(storage.Owner) *session.GroupQueue {
	r.mu.RLock()
	defer r.mu.RUnlock()
	inUse := map[string]bool{}
	for _, stored := range sessions {
		for _, sub := range stored.Subscriptions {
			if sub.Group != "" {
				inUse[r.shareKey(ownerOf(sub))] = true
			}
		}
	}
	return func(owner storage.Owner) *session.GroupQueue {
		r.mu.Lock()
		defer r.unlock()
		switch {
		case owner.Group != "" && inUse[r.shareKey(owner)]:
			return r.share(owner).queue.GroupQueue
		case r.splits[owner.Lineage] != nil:
			return r.splits[owner.Lineage].queue.GroupQueue
		}
		return nil
	}
}

// shareKey is the same for the filters of one group that a forward has made two names of one.
func (r *Router) shareKey(owner storage.Owner) string {
	return r.rules.ShareKey(owner.Group, owner.Filter)
}

// setSplit gives a split fresh turns, and the queue of the rule that it replaces. mu is held for writing.
func (r *Router) setSplit(rule *virtualtopic.Rule, saved storage.RuleCounts) {
	s := r.splits[rule.Lineage]
	if s == nil {
		s = &split{queue: sharegroup.NewSplitQueue(r.shared, rule, saved)}
		r.splits[rule.Lineage] = s
	}
	s.rule, s.credits = rule, sharegroup.NewCredits(rule)
}

// share makes the group if need be. mu is held for writing.
func (r *Router) share(owner storage.Owner) *share {
	if r.shares[owner] == nil {
		r.shares[owner] = &share{sharegroup.NewShareQueue(r.shared, owner), map[*session.Session]struct{}{}}
	}
	return r.shares[owner]
}

// endShareIfEmpty ends a group that has no member [MQTT 5, 4.8.2]. One with unfinished messages
// stays while the group goes on under the other name of a forwarded filter. mu is held for writing.
func (r *Router) endShareIfEmpty(owner storage.Owner) {
	s := r.shares[owner]
	if len(s.members) > 0 {
		return
	}
	if s.queue.Counters.Counts().Waiting > 0 {
		key := r.shareKey(owner)
		for other, o := range r.shares {
			if other.Group == owner.Group && len(o.members) > 0 && r.shareKey(other) == key {
				return
			}
		}
	}
	delete(r.shares, owner)
	r.endedShares = append(r.endedShares, s.queue)
}

// group readies a group that the rules have found. mu is held.
func (r *Router) group(found virtualtopic.Group, actual string, publisher virtualtopic.Client) *sharegroup.Group {
	var queues []*sharegroup.Queue
	var credits sharegroup.Credits
	if found.Split != nil {
		s := r.splits[found.Split.Lineage]
		queues, credits = append(queues, s.queue), s.credits
	}
	for _, filter := range found.Filters {
		queues = append(queues, r.shares[storage.Owner{Group: found.Name, Filter: filter}].queue)
	}
	return sharegroup.NewGroup(found, actual, publisher, r.sessions, queues, credits)
}

// A GroupPlanner implements sharegroup.Router, and keeps the plans that it makes. It belongs to one goroutine.
type GroupPlanner struct {
	router *Router
	plans  map[backlogKey]*Plan // each has one group
}

type backlogKey struct {
	queue *sharegroup.Queue
	storage.Origin
}

// NewGroupPlanner returns one with no plans.
func (r *Router) NewGroupPlanner() *GroupPlanner { return &GroupPlanner{router: r} }

// Queues implements sharegroup.Router.
func (p *GroupPlanner) Queues() (ended []*sharegroup.Queue, served map[*sharegroup.Queue][]*session.Session) {
	r := p.router
	r.mu.Lock()
	defer r.unlock()
	for owner := range r.shares {
		r.endShareIfEmpty(owner)
	}
	ended, r.endedShares = r.endedShares, nil
	if served = r.servedQueues(); len(served) == 0 {
		p.plans = nil
	}
	return ended, served
}

func (r *Router) servedQueues() map[*sharegroup.Queue][]*session.Session {
	served := map[*sharegroup.Queue][]*session.Session{}
	for _, s := range r.splits {
		if !s.queue.HasWaiting() {
			continue
		}
		for id, weight := range s.rule.Weights {
			if member := r.sessions[id]; member != nil && weight > 0 && member.Online() && r.subscriptions.Count(id) > 0 {
				served[s.queue] = append(served[s.queue], member)
			}
		}
	}
	var online map[string][]*session.Session
	for owner, s := range r.shares {
		if !s.queue.HasWaiting() {
			continue
		}
		if online == nil {
			online = r.onlineMembers()
		}
		if members := online[r.shareKey(owner)]; members != nil {
			served[s.queue] = members
		}
	}
	return served
}

// onlineMembers has those of the $share groups, by shareKey.
func (r *Router) onlineMembers() map[string][]*session.Session {
	online := map[string][]*session.Session{}
	for owner, s := range r.shares {
		key := r.shareKey(owner)
		for member := range s.members {
			if member.Online() {
				online[key] = append(online[key], member)
			}
		}
	}
	return online
}

// GroupFor implements sharegroup.Router.
func (p *GroupPlanner) GroupFor(q *sharegroup.Queue, origin storage.Origin) (_ *sharegroup.Group, names []string) {
	origin.Unmapped = nil
	key := backlogKey{q, origin}
	pl := p.plans[key]
	if pl == nil || !p.router.IsValid(pl, virtualtopic.Client{}) {
		if p.plans == nil || len(p.plans) >= maxPlans {
			p.plans = map[backlogKey]*Plan{}
		}
		pl = p.router.planBacklog(q, origin)
		p.plans[key] = pl
	}
	return pl.Own.dynamic.Groups[0], pl.Names
}

func (r *Router) planBacklog(q *sharegroup.Queue, origin storage.Origin) *Plan {
	return r.plan(origin.Topic, afterFollowUps{r}, func(pl draft) {
		to := pl.table.Topic(r.rules.Actual(origin.Topic), origin.Topic)
		var found virtualtopic.Group
		switch s := r.splits[q.Owner.Lineage]; {
		case q.Owner.Group != "":
			found = r.rules.ShareGroup(&r.subscriptions, to, q.Owner.Group, q.Owner.Filter)
		case s != nil && s.queue == q:
			found = r.rules.SplitGroup(&r.subscriptions, origin.ID, to, s.rule)
		default:
			found.AwaitsMembers = true // the split has gone, and its queue is about to be deleted
		}
		g := r.group(found, to.Actual(), origin.Client)
		g.ServeBacklog(q, origin)
		pl.Names, pl.Topics, pl.Own.dynamic = to.Names, []virtualtopic.Topic{to}, &Dynamic{Groups: []*sharegroup.Group{g}}
	})
}
