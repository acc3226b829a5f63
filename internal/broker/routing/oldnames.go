package routing

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A connection may switch to a new name maxSwitches times at once, and then once a second. Each switch
// costs a write and new plans, so a client that keeps using both names counts as using the old one.
const maxSwitches = 20

// NoteOldNames records which names of forwarded topics a plan's publisher uses: about once a second,
// and at once after it has switched between names. It comes before the message is delivered, so
// that an answer to that message already gets the right name.
func (p *Planner) NoteOldNames(pl *Plan) {
	if len(pl.oldNames) > 0 {
		p.noteOldNames(pl)
	}
}

func (p *Planner) noteOldNames(pl *Plan) {
	r := p.router
	now := r.clock.Load()
	if now < pl.noteAt && pl.switches == p.switches || p.IsBroker() || storage.CheckDiskSpace(r.shared.Store) != nil {
		return
	}
	if p.switchRate == nil {
		p.switchRate = rate.NewLimiter(1, maxSwitches)
	}
	switched := false
	for _, use := range pl.oldNames {
		switched = r.oldNames.NotePublish(p.Who.ID, use, time.Now(), p.switchRate) || switched
		if session.IsAssignedID(p.Who.ID) { // its own record ends with its session
			r.oldNames.NotePublish(oldnames.Unnamed, use, time.Now(), p.switchRate)
		}
	}
	if switched {
		p.switches++
		r.nameChanged(p.Who.ID)
	}
	pl.noteAt, pl.switches = now+int64(time.Second), p.switches
}

// nameChanged has the plans made again that may now give a client another name of a forward.
func (r *Router) nameChanged(clientID string) {
	r.mu.RLock()
	who, subs := r.subscriptions.ClientByID(clientID), r.subscriptions.Of(clientID)
	r.mu.RUnlock()
	if subs = slices.DeleteFunc(subs, func(sub message.Subscription) bool { return !topic.HasWildcard(sub.Filter) }); len(subs) == 0 {
		return
	}
	r.mu.Lock()
	defer r.unlock()
	for _, sub := range subs {
		r.changed(change{client: who, filter: sub.Filter})
	}
}

// ExpireOldNames forgets the clients that have not used an old name for oldnames.Memory.
func (r *Router) ExpireOldNames(now time.Time) {
	for _, clientID := range r.oldNames.Clients() {
		r.mu.RLock()
		subs, hasSession := r.subscriptions.Of(clientID), r.sessions[clientID] != nil
		r.mu.RUnlock()
		if r.oldNames.NoteSubscribed(clientID, subs, now); r.oldNames.Expire(clientID, hasSession, now) {
			r.nameChanged(clientID)
		}
	}
}

// OldNameUsers has, by client ID, when each was last seen to use a forward's old name. That is
// zero for a session that subscribes to it. published is when it was last published to.
func (r *Router) OldNameUsers(forward *virtualtopic.Rule) (seen map[string]time.Time, published time.Time) {
	seen = r.oldNames.Publishers(forward)
	for _, at := range seen {
		if at.After(published) {
			published = at
		}
	}
	r.mu.RLock()
	scope := r.rules.WideScope(forward)
	r.mu.RUnlock()
	held, heldIndex := r.oldNames.HeldFilters(forward, scope), new(virtualtopic.Subscriptions)
	for wide := range held {
		heldIndex.Add(wide.Client, message.Subscription{Filter: wide.Filter})
	}

	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, wide := range r.rules.WideFilters(heldIndex, forward) {
		if held[wide].After(seen[wide.ID]) {
			seen[wide.ID] = held[wide]
		}
	}
	subscribers := r.rules.OldNameSubscribers(&r.subscriptions, forward)
	if len(forward.Keep) > 0 {
		for _, wide := range r.rules.WideFilters(&r.subscriptions, forward) {
			if forward.Pin(wide.Client) == virtualtopic.PinnedOld && r.sessions[wide.ID].Online() {
				subscribers = append(subscribers, wide.ID)
			}
		}
	}
	for _, id := range subscribers {
		if _, listed := seen[id]; !listed {
			seen[id] = time.Time{}
		}
	}
	return seen, published
}

// OldNamePublishers has those of OldNameUsers that publish to the old name.
func (r *Router) OldNamePublishers(forward *virtualtopic.Rule) map[string]time.Time {
	return r.oldNames.Publishers(forward)
}

// FindWideFilters lists, each once, the filters that match both names of any of a table's forwards.
func FindWideFilters(table *virtualtopic.Table, subs *virtualtopic.Subscriptions, forwards ...*virtualtopic.Rule) (wide []virtualtopic.WideFilter) {
	listed := map[virtualtopic.WideFilter]bool{}
	for _, forward := range forwards {
		for _, w := range table.WideFilters(subs, forward) {
			if !listed[w] {
				listed[w], wide = true, append(wide, w)
			}
		}
	}
	return wide
}

// WideFilters are those that were held just before a change was stored, for the forwards that it makes.
type WideFilters struct {
	forwards []*virtualtopic.Rule
	filters  []virtualtopic.WideFilter
	revision uint64 // of the change log when they were found
}

// A ReadAfter is Router.ReadAfter, with whatever else must be kept from reading the table meanwhile.
type ReadAfter func(virtualtopic.Change, func(*virtualtopic.Table, *virtualtopic.Subscriptions))

// WideFiltersOf finds those of a prepared change.
func (r *Router) WideFiltersOf(c virtualtopic.Change, readAfter ReadAfter) *WideFilters {
	wide := &WideFilters{forwards: c.MadeForwards()}
	if len(wide.forwards) > 0 {
		readAfter(c, func(after *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
			wide.filters, wide.revision = FindWideFilters(after, subs, wide.forwards...), r.changes.revision.Load()
		})
	}
	return wide
}

// SaveWideFilters is called in the commit that stores the change, so that no crash leaves one without the other.
func (r *Router) SaveWideFilters(wide *WideFilters) storage.Ticket {
	if len(wide.filters) == 0 {
		return 0
	}
	ticket, leftOut := r.oldNames.NoteFilters(wide.filters, slices.Max(wide.forwards[0].MadeIn), time.Now())
	if leftOut > 0 {
		r.shared.Log.Warn("too many wide filters to remember; pin their clients with the forward's keep", "limit", oldnames.MaxWideFilters, "left_out", leftOut)
	}
	return ticket
}
