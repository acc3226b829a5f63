package remotes

import (
	"slices"
	"sync"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A SessionStore keeps the records of Sessions.
type SessionStore interface {
	SaveRemoteSession(storage.RemoteSession) storage.Ticket
}

// Sessions are the records of this broker's sessions at its remotes. It is safe for concurrent use.
type Sessions struct {
	store SessionStore

	mu       sync.Mutex
	byRemote map[string]storage.RemoteSession
	traffic  map[string]*ReverseTraffic
}

// LoadSessions takes over the stored records.
func LoadSessions(store SessionStore, snapshot storage.Snapshot) *Sessions {
	s := &Sessions{store: store, byRemote: map[string]storage.RemoteSession{}, traffic: map[string]*ReverseTraffic{}}
	// A store of format 2 has no records, and its proxies tell what was subscribed to.
	for _, rule := range snapshot.Rules.OutboundRules() {
		if rule.Kind == virtualtopic.Proxy {
			filters := append(s.byRemote[rule.Remote].Filters, rule.RemoteFilter())
			slices.Sort(filters)
			s.byRemote[rule.Remote] = storage.RemoteSession{Filters: slices.Compact(filters)}
		}
	}
	for _, record := range snapshot.RemoteSessions {
		s.byRemote[record.Remote] = record
	}
	return s
}

// Get returns what was last saved for a remote, also in an earlier run.
func (s *Sessions) Get(remote string) storage.RemoteSession {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byRemote[remote]
}

// Traffic returns that of a remote, which lasts as long as the broker runs.
func (s *Sessions) Traffic(remote string) *ReverseTraffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.traffic[remote] == nil {
		s.traffic[remote] = new(ReverseTraffic)
	}
	return s.traffic[remote]
}

// Save replaces the record of a remote.
func (s *Sessions) Save(record storage.RemoteSession) storage.Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byRemote[record.Remote] = record
	return s.store.SaveRemoteSession(record)
}
