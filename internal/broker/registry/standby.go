package registry

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Standby has sessions ready for a Registry that does not exist yet. It takes only those that are resting:
// they are offline, and loading them changes nothing else in the broker.
type Standby struct {
	shared *session.Shared
	// Both have the same sessions, by client ID. The Registry takes the one, and the router the other.
	entries  map[string]*Entry
	sessions map[string]*session.Session
}

// NewStandby returns an empty one. shared need not be filled in until the Registry is loaded.
func NewStandby(shared *session.Shared) *Standby {
	return &Standby{shared, map[string]*Entry{}, map[string]*session.Session{}}
}

// KeepSession implements storage.Keeper. It must refuse each session that any part of the broker looks for in a snapshot.
func (w *Standby) KeepSession(stored *storage.StoredSession) bool {
	if stored.DisconnectedAt.IsZero() || stored.Connection != "" || stored.Expiry == 0 || stored.Will != nil || stored.Admission != nil ||
		len(stored.Received)+len(stored.Progress.Inflight) > 0 ||
		slices.ContainsFunc(stored.Subscriptions, func(sub message.Subscription) bool {
			return !routing.NeedsOnlyIndex(stored.Client, sub) || virtualtopic.IsReplay(sub)
		}) {
		return false
	}
	w.add(stored, nil)
	return true
}

// ForgetSession implements storage.Keeper.
func (w *Standby) ForgetSession(stored *storage.StoredSession) {
	delete(w.entries, stored.Client.ID)
	delete(w.sessions, stored.Client.ID)
}

func (w *Standby) add(stored *storage.StoredSession, subqueues []session.StoredSubqueue) *Entry {
	e := &Entry{Session: session.Restore(w.shared, stored, subqueues), record: stored.Session, stored: true}
	w.entries[stored.Client.ID], w.sessions[stored.Client.ID] = e, e.Session
	return e
}
