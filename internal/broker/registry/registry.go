// Package registry keeps the sessions by client ID: it opens and resumes them, lets a new connection
// take one over, ends them when they expire, and says when a will is due.
//
// A session has at most one connection. Once a connection has been evicted, nothing that it does
// changes the session. The registry can be read at any time without waiting for those steps.
package registry

import (
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// NeverExpires is the Session Expiry Interval of a session that is kept for good.
const NeverExpires = math.MaxUint32

// Options are what a Registry is made from.
type Options struct {
	Shared   *session.Shared
	Router   *routing.Router
	OldNames *oldnames.Tracker
	Store    Store
	// MaxExpiry caps the Session Expiry Interval, unless it is zero.
	MaxExpiry time.Duration
	// StoreClean stores clean sessions too, for a cluster whose connections outlast their broker.
	StoreClean bool
	// PublishWill must call the will's Forget once.
	PublishWill func(Will)
	// OnDetach is called when a session has lost its connection. It must not block.
	OnDetach func()
	// Admit may refuse a connection that would be one more, and Count is told of each that comes, or with -1 goes.
	// Like OnPresence, they are called as part of a step.
	Admit      func(virtualtopic.Client) error
	Count      func(who virtualtopic.Client, sign int64)
	OnPresence func(Presence)
}

// A Store is the part of the broker's store that the registry uses.
type Store interface {
	session.Store
	storage.Rules
}

// A Registry is safe for concurrent use.
type Registry struct {
	options Options
	started time.Time

	// stepMu puts connecting, disconnecting and expiry in one order. Only those steps change an Entry.
	stepMu  sync.Mutex
	closed  bool
	serving time.Time // when Start was called
	// Until then, pressing has the loaded sessions for which something may be due soon.
	pressing []*Entry

	// mu guards these, and the parts of each Entry that others read.
	mu       sync.Mutex
	entries  map[string]*Entry
	counts   Counts
	lastSeen map[virtualtopic.Client]time.Time // of the clients that have rules of their own
}

// An Entry is a client ID's session, with all else that outlasts a connection.
type Entry struct {
	*session.Session

	// A step changes these under the Registry's mu.
	record storage.Session
	conn   *Conn
	ended  bool // the session is over, though its will may still wait

	// Only steps use these.
	present    bool // the last Presence said that it is connected
	stored     bool // the store has the record
	timer      *time.Timer
	lateSince  int64         // as in Will
	attachedAt time.Duration // when its latest connection came, since the registry's start; 0 if none has

	commandMu sync.Mutex // see Conn.RunCommand
}

// New returns a Registry with no session.
func New(o Options) *Registry {
	return &Registry{options: o, started: time.Now(), entries: map[string]*Entry{}, lastSeen: map[virtualtopic.Client]time.Time{}}
}

// Load takes over the stored sessions. Each subqueue goes to its session, or failing that to its
// split or $share group. Those of outlets are open already, and the rest are deleted.
// standby has the sessions that the snapshot leaves out, and the Registry takes it over.
func (r *Registry) Load(snapshot storage.Snapshot, standby *Standby) {
	o := r.options
	for _, seen := range snapshot.LastSeen {
		r.lastSeen[seen.Client] = seen.At
	}
	bySession := map[uint64][]session.StoredSubqueue{}
	groupOf := o.Router.StoredGroups(snapshot.Sessions)
	for _, q := range snapshot.Subqueues {
		group := groupOf(q.Owner)
		switch {
		case snapshot.HasSession(q.Session):
			bySession[q.Session] = append(bySession[q.Session], session.StoredSubqueue{StoredSubqueue: q, GroupQueue: group})
		case group != nil:
			group.Restore(q)
		case !o.Router.HasOutlet(q.Lineage):
			o.Store.DeleteSubqueue(q.ID)
			o.Store.OpenQueue(q.ID, nil).Drop()
		}
	}
	r.entries = standby.entries
	for _, stored := range snapshot.Sessions {
		e := standby.add(stored, bySession[stored.ID])
		e.present = e.record.DisconnectedAt.IsZero() || e.mayRejoin()
		if e.record.Expiry = r.capExpiry(e.record.Expiry); e.record.DisconnectedAt.IsZero() {
			e.record.DisconnectedAt, e.record.Interrupted = r.started, true
			r.save(e)
		}
		if !e.mayRest(r.started) {
			r.pressing = append(r.pressing, e)
		}
	}
	o.Router.LoadSessions(snapshot, standby.sessions)
}

// Start ends the sessions and publishes the wills that fell due while the broker was down.
// lastStamp is that of the newest retained value. setTimers must be run once, and may run while clients connect.
func (r *Registry) Start(lastStamp int64) (setTimers func()) {
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	r.serving = time.Now()
	pressing := r.pressing
	r.pressing = nil
	for _, e := range pressing {
		if r.entries[e.ClientID()] != e {
			continue
		}
		// The stamps in the store hold even if the clock has been set back. The time of disconnecting
		// also covers what was published between this start and an earlier one.
		e.lateSince = max(lastStamp, 1)
		if at := e.record.DisconnectedAt; !at.Equal(r.started) {
			e.lateSince = min(e.lateSince, at.UnixNano())
		}
		r.advance(e)
	}
	return func() {
		for some := range slices.Chunk(r.List(nil), timersAtOnce) {
			r.InStep(func() {
				for _, e := range some {
					if e.timer == nil {
						r.update(func() { e.record.Expiry = r.capExpiry(e.record.Expiry) })
						r.advanceIfAway(e)
					}
				}
			})
		}
	}
}

// Close disconnects every client, and refuses new ones. Wills are kept for the next start.
func (r *Registry) Close() {
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	r.closed = true
	// The timers do nothing now, and a cluster's next leader should not wait while they are stopped.
	time.AfterFunc(time.Second, func() {
		r.InStep(func() {
			for _, e := range r.entries {
				r.setTimer(e, time.Time{})
			}
		})
	})
	if r.Counts().Connected == 0 {
		return
	}
	for _, e := range r.entries {
		if e.conn != nil {
			r.update(func() { e.record.Interrupted = true })
			r.evict(e, worker.ErrStopping)
		}
	}
}

// update makes a change that readers can see.
func (r *Registry) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *Registry) capExpiry(seconds uint32) uint32 {
	if limit := r.options.MaxExpiry; limit > 0 {
		return uint32(min(float64(seconds), math.Ceil(limit.Seconds())))
	}
	return seconds
}

func (r *Registry) save(e *Entry) storage.Ticket {
	if !e.stored {
		return 0
	}
	return r.options.Store.SaveSession(e.record)
}

// Counts are the numbers of sessions.
type Counts struct {
	Sessions, Connected, MostConnected, Expired int64
}

// Counts returns them as they are now.
func (r *Registry) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.Sessions = int64(len(r.entries))
	return r.counts
}

// An Info describes a session at one moment.
type Info struct {
	virtualtopic.Client
	Session               *session.Session
	Connected, Persistent bool
	// Since is when it connected, or else when it disconnected.
	Since time.Time
	// Source and Node are those of its connection.
	Source netip.Addr
	Node   string
	Will   *message.Will
}

// Info describes an entry.
func (r *Registry) Info(e *Entry) Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	info := Info{Client: e.record.Client, Session: e.Session, Persistent: e.record.Expiry > 0, Since: e.record.DisconnectedAt, Will: e.record.Will}
	if c := e.conn; c != nil {
		info.Connected, info.Since, info.Source, info.Node = true, c.since, c.Source, c.Node
	}
	return info
}

// Find describes the session of a client ID, or returns nil.
func (r *Registry) Find(clientID string) *Info {
	r.mu.Lock()
	e := r.entries[clientID]
	r.mu.Unlock()
	if e == nil {
		return nil
	}
	return new(r.Info(e))
}

// List returns the sessions that have not ended, in no particular order. matches, unless
// it is nil, picks among them, and must not call the Registry.
func (r *Registry) List(matches func(who virtualtopic.Client, connected bool) bool) []*Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := make([]*Entry, 0, len(r.entries))
	for _, e := range r.entries {
		if !e.ended && (matches == nil || matches(e.record.Client, e.conn != nil)) {
			found = append(found, e)
		}
	}
	return found
}

// HasPersistent reports whether any session outlasts its connection.
func (r *Registry) HasPersistent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.record.Expiry > 0 {
			return true
		}
	}
	return false
}

// Offline counts the sessions that have no connection, and those of them that have had none since some time.
func (r *Registry) Offline(since time.Time) (offline, offlineSince int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.conn == nil && !e.ended {
			if offline++; e.record.DisconnectedAt.Before(since) {
				offlineSince++
			}
		}
	}
	return offline, offlineSince
}
