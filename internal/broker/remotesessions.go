package broker

import (
	"slices"
	"sync"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// remoteSessions are the records of this broker's sessions at its remotes. Their lock is taken last.
type remoteSessions struct {
	mu       sync.Mutex
	byRemote map[string]storage.RemoteSession
}

func (r *remoteSessions) load(snapshot storage.Snapshot) {
	r.byRemote = map[string]storage.RemoteSession{}
	// A store of format 2 has no records, and its proxies tell what was subscribed to.
	for _, rule := range snapshot.Rules.OutboundRules() {
		if rule.Kind == virtualtopic.Proxy {
			filters := append(r.byRemote[rule.Remote].Filters, rule.RemoteFilter())
			slices.Sort(filters)
			r.byRemote[rule.Remote] = storage.RemoteSession{Filters: slices.Compact(filters)}
		}
	}
	for _, record := range snapshot.RemoteSessions {
		r.byRemote[record.Remote] = record
	}
}

func (in *inlet) Session() storage.RemoteSession {
	r := &in.broker.remoteSessions
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byRemote[in.remote]
}

func (in *inlet) SaveSession(record storage.RemoteSession) storage.Ticket {
	record.Remote = in.remote
	r := &in.broker.remoteSessions
	r.mu.Lock()
	r.byRemote[in.remote] = record
	r.mu.Unlock()
	return in.broker.store.SaveRemoteSession(record)
}
