// Package oldnames remembers which clients still use the old name of a forward: those that publish
// under it, and those whose wildcard filter matched it when the forward was made. That decides which
// name such a filter gets, and tells an operator when the forward can go. The records are stored and bounded.
package oldnames

import (
	"sync"
	"time"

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

// Users has, by client ID, when each client was last seen to use a forward's old name, and when that
// was last published to. Clients with an assigned ID publish as Unnamed. The table must stand still.
func (t *Tracker) Users(table *virtualtopic.Table, forward *virtualtopic.Rule) (seen map[string]time.Time, published time.Time) {
	seen = map[string]time.Time{}
	add := func(clientID string, at time.Time) {
		if !seen[clientID].After(at) {
			seen[clientID] = at
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, wide := range table.WideFilters(&t.filterIndex, forward) {
		if f := t.filters[wide.ID][wide.Filter]; f.heldFor(forward) && forward.Pin(f.Client) != virtualtopic.PinnedNew {
			add(f.ID, f.At)
		}
	}
	for id, p := range t.byLineage[forward.Lineage] {
		if session.IsAssignedID(id) {
			continue
		}
		if add(id, p.At); p.At.After(published) {
			published = p.At
		}
	}
	return seen, published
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

// Expire forgets the uses that have not been seen for Memory, and those of assigned IDs that have no
// session, which a crash leaves behind. It returns the IDs of the publishers that it has forgotten.
func (t *Tracker) Expire(subs *virtualtopic.Subscriptions, sessions map[string]*session.Session, now time.Time) (publishers []string) {
	isOver := func(clientID string, at time.Time) bool {
		return now.Sub(at) > Memory || session.IsAssignedID(clientID) && sessions[clientID] == nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for clientID, filters := range t.filters {
		for _, sub := range subs.Of(clientID) {
			t.refreshFilter(filters[sub.Filter], now)
		}
		for _, f := range filters {
			if isOver(clientID, f.At) {
				t.removeFilter(f)
			}
		}
	}
	for clientID, uses := range t.byClient {
		for _, p := range uses {
			if isOver(clientID, p.At) {
				t.removePublisher(p)
				publishers = append(publishers, clientID)
			}
		}
	}
	return publishers
}
