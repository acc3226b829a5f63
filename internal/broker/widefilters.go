package broker

import (
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxWideFilters bounds the pairs of client and filter that are remembered.
	maxWideFilters = 250_000
	// maxWideChanges is how many changes one pair tells apart. It counts as held for all that came before those.
	maxWideChanges = 64
)

// wideFilters remembers which clients held a filter that matches both names of a forward when
// that was made. One record serves any number of forwards, since it lists the changes that made them.
type wideFilters struct {
	store storage.History

	mu       sync.Mutex
	byClient map[string]map[string]*wideFilter // by client ID, then by filter
	index    virtualtopic.Subscriptions        // has the same filters, to find those of a forward
}

type wideFilter struct {
	storage.WideFilter
	saved time.Time
}

func (f *wideFilter) heldFor(forward *virtualtopic.Rule) bool {
	return f != nil && slices.ContainsFunc(forward.MadeIn, f.heldIn)
}

func (f *wideFilter) heldIn(change uint64) bool {
	return slices.Contains(f.Changes, change) || f.Since != 0 && f.Since <= change && change < f.Changes[0]
}

func (w *wideFilters) insert(record storage.WideFilter) *wideFilter {
	if w.byClient == nil {
		w.byClient = map[string]map[string]*wideFilter{}
	}
	if w.byClient[record.ID] == nil {
		w.byClient[record.ID] = map[string]*wideFilter{}
	}
	f := &wideFilter{record, record.At}
	w.byClient[f.ID][f.Filter] = f
	w.index.Add(f.Client, message.Subscription{Filter: f.Filter})
	return f
}

func (w *wideFilters) remove(f *wideFilter) {
	if delete(w.byClient[f.ID], f.Filter); len(w.byClient[f.ID]) == 0 {
		delete(w.byClient, f.ID)
	}
	w.index.Remove(f.ID, message.Subscription{Filter: f.Filter})
	w.store.DeleteWideFilter(f.WideFilter)
}

// remember records the filters that are held during a change. It returns how many it had no room for.
func (w *wideFilters) remember(held []virtualtopic.WideFilter, change uint64, now time.Time) (ticket storage.Ticket, leftOut int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, wide := range held {
		f := w.byClient[wide.ID][wide.Filter]
		switch {
		case f == nil && w.index.Len() >= maxWideFilters:
			leftOut++
			continue
		case f == nil:
			f = w.insert(storage.WideFilter{Client: wide.Client, Filter: wide.Filter})
		case f.heldIn(change):
			continue
		}
		if f.Changes = append(f.Changes, change); len(f.Changes) > maxWideChanges {
			if f.Since == 0 {
				f.Since = f.Changes[0]
			}
			f.Changes = f.Changes[1:]
		}
		f.At, f.saved = now, now
		ticket = w.store.SaveWideFilter(f.WideFilter)
	}
	return ticket, leftOut
}

// see notes that a client has held a filter until now.
func (w *wideFilters) see(clientID, filter string, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f := w.byClient[clientID][filter]; f != nil {
		w.refresh(f, now)
	}
}

func (w *wideFilters) refresh(f *wideFilter, now time.Time) {
	if f.At = now; now.Sub(f.saved) > saveLastSeenEvery {
		f.saved = now
		w.store.SaveWideFilter(f.WideFilter)
	}
}

// HeldFilter implements virtualtopic.OldNameUse.
func (w *wideFilters) HeldFilter(forward *virtualtopic.Rule, clientID, filter string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byClient[clientID][filter].heldFor(forward)
}

// holders visits the clients that get a forward's old name for having held a filter, maybe more than once. routeMu is held.
func (w *wideFilters) holders(table *virtualtopic.Table, forward *virtualtopic.Rule, visit func(clientID string, seen time.Time)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, wide := range table.WideFilters(&w.index, forward) {
		if f := w.byClient[wide.ID][wide.Filter]; f.heldFor(forward) && forward.Pin(f.Client) != virtualtopic.PinnedNew {
			visit(f.ID, f.At)
		}
	}
}

func (w *wideFilters) has(clientID string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byClient[clientID] != nil
}

func (w *wideFilters) forgetClient(clientID string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.byClient[clientID] {
		w.remove(f)
	}
}

// expire forgets the filters that have not been held for OldNameMemory, and those of clients that
// are gone for good. Neither is in use, so no plan changes. routeMu is held.
func (w *wideFilters) expire(subs *virtualtopic.Subscriptions, isGone func(clientID string) bool, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for clientID, filters := range w.byClient {
		for _, sub := range subs.Of(clientID) {
			if f := filters[sub.Filter]; f != nil {
				w.refresh(f, now)
			}
		}
		for _, f := range filters {
			if now.Sub(f.At) > OldNameMemory || isGone(clientID) {
				w.remove(f)
			}
		}
	}
}

// wideFiltersOf lists the filters that are wide for the forwards which a change makes. The table has it in force.
func (b *Broker) wideFiltersOf(table *virtualtopic.Table, made []*virtualtopic.Rule) (wide []virtualtopic.WideFilter) {
	listed := map[virtualtopic.WideFilter]bool{}
	for _, forward := range made {
		for _, w := range table.WideFilters(&b.subscriptions, forward) {
			if !listed[w] {
				listed[w], wide = true, append(wide, w)
			}
		}
	}
	return wide
}

// A wideSnapshot is the wide filters that were held just before a change was stored.
type wideSnapshot struct {
	made    []*virtualtopic.Rule
	filters []virtualtopic.WideFilter
	routing uint64 // the revision of the change log when it was taken
}

// snapshotWideFilters needs editMu.
func (b *Broker) snapshotWideFilters(change virtualtopic.Change) *wideSnapshot {
	s := &wideSnapshot{made: change.MadeForwards()}
	if len(s.made) > 0 {
		b.trying(change, func(after *virtualtopic.Table) {
			s.filters, s.routing = b.wideFiltersOf(after, s.made), b.changes.revision.Load()
		})
	}
	return s
}

// rememberWideFilters stores a snapshot. It is called in the commit that stores the change, so that no crash parts them.
func (b *Broker) rememberWideFilters(s *wideSnapshot) storage.Ticket {
	if len(s.filters) == 0 {
		return 0
	}
	ticket, leftOut := b.wideFilters.remember(s.filters, slices.Max(s.made[0].MadeIn), time.Now())
	if leftOut > 0 {
		b.log.Warn("too many wide filters to remember; pin their clients with the forward's keep", "limit", maxWideFilters, "left_out", leftOut)
	}
	return ticket
}

// rememberLateWideFilters adds those that came while the change was being stored. routeMu is held
// for writing, and the change has just been put in force, but is not yet in the change log.
func (b *Broker) rememberLateWideFilters(s *wideSnapshot) storage.Ticket {
	if len(s.made) == 0 || s.routing == b.changes.revision.Load() {
		return 0
	}
	s.filters = b.wideFiltersOf(b.rules, s.made)
	return b.rememberWideFilters(s)
}
