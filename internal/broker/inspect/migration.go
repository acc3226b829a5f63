package inspect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Migration is how far the clients of a forward have come.
type Migration struct {
	// Old has those that need the old name, and New those that use the topics without it.
	Old MigrationSide `json:"old"`
	New MigrationSide `json:"new"`
	// Changes are those in the history that have made or edited the forward and still stand, newest first.
	// Since is the time of the oldest.
	Changes []uint64  `json:"changes"`
	Since   time.Time `json:"since,omitzero"`
}

// A MigrationSide has Count clients. A search has Found some of them, and Clients has the first of those by ID.
type MigrationSide struct {
	Count   int                `json:"count"`
	Found   int                `json:"found"`
	Clients []*MigrationClient `json:"clients"`
}

// A MigrationClient says how a client uses one name of a forward.
type MigrationClient struct {
	Client     string `json:"client"`
	Publishes  bool   `json:"publishes,omitempty"`
	Subscribes bool   `json:"subscribes,omitempty"`
	// MatchesBoth is set if it has the old name only through a filter that matches both, so that a pin moves it.
	MatchesBoth bool      `json:"matches_both,omitempty"`
	Connected   bool      `json:"connected"`
	Seen        time.Time `json:"seen,omitzero"`
}

type migrationClients map[string]*MigrationClient

func (all migrationClients) note(id string, seen time.Time) *MigrationClient {
	if all[id] == nil {
		all[id] = &MigrationClient{Client: id}
	}
	if seen.After(all[id].Seen) {
		all[id].Seen = seen
	}
	return all[id]
}

// Migration looks at a forward that is in force. It knows the publishers on the new name from the recent messages.
func (in *Inspector) Migration(forward *virtualtopic.Rule, wanted search.Search, limit int) *Migration {
	var oldSubscribers []string
	var subscribers []virtualtopic.Client
	in.o.Router.Read(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		oldSubscribers = table.OldNameSubscribers(subs, forward)
		subscribers, _ = table.Receivers(subs, forward.Mask())
	})
	onOld, onNew := migrationClients{}, migrationClients{}
	users, _ := in.o.Router.OldNameUsers(forward)
	for id, seen := range users {
		onOld.note(id, seen)
	}
	for id, seen := range in.o.Router.OldNamePublishers(forward) {
		onOld.note(id, seen).Publishes = true
	}
	for _, id := range oldSubscribers {
		onOld.note(id, time.Time{}).Subscribes = true
	}
	for _, c := range onOld {
		c.MatchesBoth = !c.Publishes && !c.Subscribes
	}
	for _, who := range subscribers {
		onNew.note(who.ID, time.Time{}).Subscribes = true
	}
	for _, m := range in.o.Router.RecentMessages() {
		if id := m.Publisher.ID; id != "" && forward.Mentions(m.Name) && !forward.Matches(m.Name) {
			if session.IsAssignedID(id) {
				id = oldnames.Unnamed
			}
			onNew.note(id, m.Time).Publishes = true
		}
	}
	maps.DeleteFunc(onNew, func(id string, _ *MigrationClient) bool { return onOld[id] != nil })
	m := &Migration{Old: in.migrationSide(onOld, wanted, limit), New: in.migrationSide(onNew, wanted, limit)}
	m.Changes, m.Since = in.changesOf(forward)
	return m
}

// OldNameRules lists the rules that need the old name of a forward.
func (in *Inspector) OldNameRules(forward *virtualtopic.Rule) (rules []*virtualtopic.Rule) {
	in.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) { rules = table.OldNameRules(forward) })
	return rules
}

func (in *Inspector) migrationSide(all migrationClients, wanted search.Search, limit int) MigrationSide {
	found := page.Of(slices.DeleteFunc(slices.Collect(maps.Values(all)), func(c *MigrationClient) bool { return !wanted.Finds(c.Client) }), limit,
		func(*MigrationClient) bool { return true },
		func(a, b *MigrationClient) int { return cmp.Compare(a.Client, b.Client) })
	for _, c := range found.Items {
		if info := in.o.Registry.Find(c.Client); info != nil {
			all.note(c.Client, info.Since).Connected = info.Connected
		}
	}
	return MigrationSide{Count: len(all), Found: found.Total, Clients: found.Items}
}

func (in *Inspector) changesOf(forward *virtualtopic.Rule) (changes []uint64, since time.Time) {
	changes = []uint64{}
	for _, e := range in.o.History.Entries() {
		if e.Undoes == 0 && e.UndoneBy == 0 && slices.ContainsFunc(e.Added, func(s storage.NumberedSpec) bool { return s.Lineage == forward.Lineage }) {
			changes, since = append(changes, e.Number), e.Time
		}
	}
	return changes, since
}
