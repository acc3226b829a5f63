// Package oldnames remembers which clients still use the old name of a forward: those that publish
// under it, and those whose wildcard filter matched it when the forward was made. That decides which
// name such a filter gets, and tells an operator when the forward can go. The records are stored and bounded.
package oldnames

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// Memory is how long a client that is no longer seen counts as using an old name.
	// It outlasts the sleep of a meter that reports monthly.
	Memory = 35 * 24 * time.Hour
	// SaveEvery is how old the stored time of a use may get.
	SaveEvery = time.Hour
	// Unnamed stands for all the clients whose ID the broker assigned.
	Unnamed = "(no client ID)"
)

// A Tracker implements virtualtopic.OldNameUse. It is safe for concurrent use.
type Tracker struct {
	store storage.History

	mu         sync.Mutex
	byLineage  map[uint64]map[string]*publisher
	byClient   map[string]map[uint64]*publisher
	byName     map[clientName][]*publisher // a gateway can publish through very many forwards
	publishers int

	filters     map[string]map[string]*wideFilter // by client ID, then by filter
	filterIndex virtualtopic.Subscriptions        // has the same filters, to find those of a forward
}

// Load takes over the stored records.
func Load(store storage.History, snapshot storage.Snapshot) *Tracker {
	t := &Tracker{
		store: store, byLineage: map[uint64]map[string]*publisher{}, byClient: map[string]map[uint64]*publisher{},
		byName: map[clientName][]*publisher{}, filters: map[string]map[string]*wideFilter{},
	}
	for _, record := range snapshot.OldNames {
		t.addPublisher(record)
	}
	for _, record := range snapshot.WideFilters {
		t.addFilter(record)
	}
	return t
}

// Publishers has, by client ID, when each client last published to a forward's old name. Those with an assigned ID are Unnamed.
func (t *Tracker) Publishers(forward *virtualtopic.Rule) map[string]time.Time {
	seen := map[string]time.Time{}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, p := range t.byLineage[forward.Lineage] {
		if !session.IsAssignedID(id) {
			seen[id] = p.At
		}
	}
	return seen
}

// HeldFilters has the filters that overlap scope and were held when a forward was made, and when each was last seen.
// It leaves out those of the clients that are pinned to the new name.
func (t *Tracker) HeldFilters(forward *virtualtopic.Rule, scope []string) map[virtualtopic.WideFilter]time.Time {
	seen := map[virtualtopic.WideFilter]time.Time{}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, filter := range scope {
		t.filterIndex.EachOverlapping(filter, func(who virtualtopic.Client, sub message.Subscription) {
			if f := t.filters[who.ID][sub.Filter]; f.heldFor(forward) && forward.Pin(f.Client) != virtualtopic.PinnedNew {
				seen[virtualtopic.WideFilter{Client: who, Filter: sub.Filter}] = f.At
			}
		})
	}
	return seen
}

// Clients lists the IDs of those of which anything is remembered, each at most twice.
func (t *Tracker) Clients() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(t.byClient)), maps.Keys(t.filters))
}

// Has reports whether anything is remembered of a client.
func (t *Tracker) Has(clientID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byClient[clientID] != nil || t.filters[clientID] != nil
}

// ForgetClient is for a client that has no subscription left, so that no plan changes.
func (t *Tracker) ForgetClient(clientID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byClient[clientID] {
		t.removePublisher(p)
	}
	for _, f := range t.filters[clientID] {
		t.removeFilter(f)
	}
}

// EndForward is for a forward that has been removed. An undo may bring it back, so its publishers are
// left to expire, unless they take room that other forwards may need.
func (t *Tracker) EndForward(lineage uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.publishers < maxPublishers/2 {
		return
	}
	for _, p := range t.byLineage[lineage] {
		t.removePublisher(p)
	}
}

// Expire forgets a client's uses that have not been seen for Memory, and all those of an assigned ID that has
// no session, which a crash leaves behind. It reports whether it has forgotten the client as a publisher.
func (t *Tracker) Expire(clientID string, hasSession bool, now time.Time) (wasPublisher bool) {
	isOver := func(at time.Time) bool { return now.Sub(at) > Memory || !hasSession && session.IsAssignedID(clientID) }
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.filters[clientID] {
		if isOver(f.At) {
			t.removeFilter(f)
		}
	}
	for _, p := range t.byClient[clientID] {
		if isOver(p.At) {
			t.removePublisher(p)
			wasPublisher = true
		}
	}
	return wasPublisher
}
