package oldnames

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// MaxWideFilters bounds the pairs of client and filter that are remembered.
	MaxWideFilters = 250_000
	// maxChanges is how many changes one pair tells apart. It counts as held during all that came before those.
	maxChanges = 64
)

// A wideFilter is the record of a client's filter that matched both names of a forward when that
// was made. One record serves any number of forwards, since it lists the changes that made them.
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

// NoteFilters records the filters that are held during a change. It returns how many it had no room for.
func (t *Tracker) NoteFilters(filters []virtualtopic.WideFilter, change uint64, now time.Time) (ticket storage.Ticket, leftOut int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, wide := range filters {
		f := t.filters[wide.ID][wide.Filter]
		switch {
		case f == nil && t.filterIndex.Len() >= MaxWideFilters:
			leftOut++
			continue
		case f == nil:
			f = t.addFilter(storage.WideFilter{Client: wide.Client, Filter: wide.Filter})
		case f.heldIn(change):
			continue
		}
		if f.Changes = append(f.Changes, change); len(f.Changes) > maxChanges {
			if f.Since == 0 {
				f.Since = f.Changes[0]
			}
			f.Changes = f.Changes[1:]
		}
		f.At, f.saved = now, now
		ticket = t.store.SaveWideFilter(f.WideFilter)
	}
	return ticket, leftOut
}

// NoteSubscribed records that a client held its subscriptions until some time.
func (t *Tracker) NoteSubscribed(clientID string, subs []message.Subscription, until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, sub := range subs {
		t.refreshFilter(t.filters[clientID][sub.Filter], until)
	}
}

// HeldFilter implements virtualtopic.OldNameUse.
func (t *Tracker) HeldFilter(forward *virtualtopic.Rule, clientID, filter string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.filters[clientID][filter].heldFor(forward)
}

// refreshFilter does nothing if f is nil.
func (t *Tracker) refreshFilter(f *wideFilter, now time.Time) {
	if f == nil {
		return
	}
	if f.At = now; now.Sub(f.saved) > SaveEvery {
		f.saved = now
		t.store.SaveWideFilter(f.WideFilter)
	}
}

func (t *Tracker) addFilter(record storage.WideFilter) *wideFilter {
	f := &wideFilter{record, record.At}
	putNested(t.filters, f.ID, f.Filter, f)
	t.filterIndex.Add(f.Client, message.Subscription{Filter: f.Filter})
	return f
}

func (t *Tracker) removeFilter(f *wideFilter) {
	deleteNested(t.filters, f.ID, f.Filter)
	t.filterIndex.Remove(f.ID, message.Subscription{Filter: f.Filter})
	t.store.DeleteWideFilter(f.WideFilter)
}
