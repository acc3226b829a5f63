package broker

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// OldNameMemory is how long a client that is no longer seen counts as using an old name.
	// It outlasts the sleep of a meter that reports monthly.
	OldNameMemory = 35 * 24 * time.Hour
	// saveLastSeenEvery is how old the stored time of a use may get.
	saveLastSeenEvery = time.Hour
	// maxOldNameClients is where the list of a forward's clients is cut off.
	maxOldNameClients = 1000
)

// OldNameClients is who still uses the old name of a forward.
type OldNameClients struct {
	// Clients has the first of them by ID. Seen says when each of those was last seen to connect,
	// leave or use the old name, and Connected lists those that are connected now.
	Clients   []string             `json:"old_name_clients"`
	Seen      map[string]time.Time `json:"old_name_seen,omitempty"`
	Connected []string             `json:"old_name_connected,omitempty"`
	Count     int                  `json:"old_name_count"`
	// Used is when the old name was last published to.
	Used time.Time `json:"old_name_used,omitzero"`
}

// oldNameUse joins the two kinds of record that decide which name a wide filter gets.
type oldNameUse struct {
	*oldNames
	*wideFilters
}

// OldNameClients lists those of a forward that is in force.
func (b *Broker) OldNameClients(forward *virtualtopic.Rule) *OldNameClients {
	seen, published := b.oldNameUsers(forward)
	list := &OldNameClients{
		Clients: page.First(slices.Collect(maps.Keys(seen)), maxOldNameClients),
		Seen:    map[string]time.Time{}, Count: len(seen), Used: published,
	}
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	for _, id := range list.Clients {
		var last time.Time
		if r := b.residents[id]; r != nil && r.client != nil {
			last, list.Connected = r.client.since, append(list.Connected, id)
		} else if r != nil {
			last = r.record.DisconnectedAt
		}
		list.Seen[id] = slices.MaxFunc([]time.Time{last, seen[id]}, time.Time.Compare)
	}
	return list
}

// oldNameUsers has, by client ID, when each was last seen to use the old name. That is zero for a session that subscribes to it.
func (b *Broker) oldNameUsers(forward *virtualtopic.Rule) (seen map[string]time.Time, published time.Time) {
	seen = map[string]time.Time{}
	add := func(clientID string, at time.Time) {
		if !seen[clientID].After(at) {
			seen[clientID] = at
		}
	}
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	for _, id := range b.rules.OldNameSubscribers(&b.subscriptions, forward) {
		add(id, time.Time{})
	}
	if len(forward.Keep) > 0 {
		for _, wide := range b.rules.WideFilters(&b.subscriptions, forward) {
			if forward.Pin(wide.Client) == virtualtopic.PinnedOld && b.residents[wide.ID].Online() {
				add(wide.ID, time.Time{})
			}
		}
	}
	b.wideFilters.holders(b.rules, forward, add)
	b.oldNames.publishers(forward, func(clientID string, at time.Time) {
		if add(clientID, at); at.After(published) {
			published = at
		}
	})
	return seen, published
}

// cutOff lists, in order, the clients that use the old names of the forwards which a change ends.
// They are still in force. It looks into as many as a dry run does.
func (b *Broker) cutOff(change virtualtopic.Change) []string {
	users, examined := map[string]time.Time{}, 0
	for _, rule := range ended(change) {
		if rule.Kind == virtualtopic.Forward && examined < maxExamined && len(users) < maxEffort {
			seen, _ := b.oldNameUsers(rule)
			maps.Copy(users, seen)
			examined++
		}
	}
	return slices.Sorted(maps.Keys(users))
}

// usesOldName reports whether anything is remembered of a client.
func (b *Broker) usesOldName(clientID string) bool {
	return b.oldNames.has(clientID) || b.wideFilters.has(clientID)
}

// forgetOldNameUse is for a client that has no subscription left, so no plan changes.
func (b *Broker) forgetOldNameUse(clientID string) {
	b.oldNames.forgetClient(clientID)
	b.wideFilters.forgetClient(clientID)
}

// expireOldNameUse forgets the clients that have not been seen for OldNameMemory, and those with
// an assigned ID that a crash has left behind.
func (b *Broker) expireOldNameUse(now time.Time) {
	var expired []string
	isGone := func(clientID string) bool { return isAssigned(clientID) && b.residents[clientID] == nil }
	b.routeMu.RLock()
	b.wideFilters.expire(&b.subscriptions, isGone, now)
	b.oldNames.forget(func(use *oldNamePublisher) bool {
		gone := now.Sub(use.At) > OldNameMemory || isGone(use.Client)
		if gone {
			expired = append(expired, use.Client)
		}
		return gone
	})
	b.routeMu.RUnlock()
	for _, clientID := range expired {
		b.nameChanged(clientID)
	}
}

// isAssigned reports whether a client ID has the form of those from AssignID, which end with their session.
func isAssigned(clientID string) bool {
	const length = len(assignedPrefix) + 26
	return len(clientID) == length && strings.HasPrefix(clientID, assignedPrefix)
}
