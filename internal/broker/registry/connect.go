package registry

import (
	"cmp"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// takeoverTimeout is how long a connection gets to end by itself before it is taken over.
// A client that reconnects at once may have its last publishes and DISCONNECT still unread.
const takeoverTimeout = 20 * time.Millisecond

// ErrEvicted is the answer to a connection that has lost its session.
var ErrEvicted = message.Refuse(message.SessionTakenOver, "this connection no longer holds the session")

var (
	errTakenOver   = message.Refuse(message.SessionTakenOver, "another connection has this client ID")
	errSessionLost = message.Refuse(message.ServerUnavailable, "the session did not outlast the time that this node was cut off")
)

// A Conn is one connection that has a session, or asks for one.
type Conn struct {
	virtualtopic.Client
	// Assigned is set if the broker chose the ID.
	Assigned, CleanStart bool
	// Expiry is the Session Expiry Interval in seconds. The registry may lower it.
	Expiry uint32
	Will   *message.Will
	Source netip.Addr
	// Admission is nil for a login by the password file or a certificate.
	Admission *message.Admission
	// In a cluster, Node is where it is connected, and ConnectionID tells it from all other connections.
	Node, ConnectionID string
	// Confirmation is nil unless its node can be asked whether the client still waits.
	Confirmation *Confirmation
	Link         session.Link
	// AwaitIdle is called after IsEvicted has become true. It returns once nothing that began earlier still changes the session.
	AwaitIdle func()

	// The registry sets these.
	Session        *session.Session
	SessionPresent bool

	entry   *Entry
	since   time.Time
	evicted atomic.Bool
	leaving atomic.Bool
	done    atomic.Pointer[chan struct{}] // see whenDone; an open connection seldom needs it
}

// IsEvicted reports whether the session is no longer this connection's.
func (c *Conn) IsEvicted() bool { return c.evicted.Load() }

// IsLeaving reports whether a newer connection waits for this one to end.
func (c *Conn) IsLeaving() bool { return c.leaving.Load() }

// AwaitLeaving gives the connection that a client has, if any, some time to end by itself. It calls hurry once IsLeaving holds.
func (r *Registry) AwaitLeaving(who virtualtopic.Client, timeout time.Duration, hurry func(session.Link)) {
	r.mu.Lock()
	old := r.connOf(who)
	r.mu.Unlock()
	if old != nil {
		old.leaving.Store(true)
		hurry(old.Link)
		wait.For(old.whenDone(), timeout)
	}
}

// Done says that the connection has ended, so that another with its client ID need not wait for it.
func (c *Conn) Done() { close(c.whenDone()) }

func (c *Conn) whenDone() chan struct{} {
	c.done.CompareAndSwap(nil, new(make(chan struct{})))
	return *c.done.Load()
}

// RunCommand runs one QoS 2 command of a session at a time. A command can outlast its
// connection, and a client that has reconnected sends it again, perhaps while it still runs.
func (c *Conn) RunCommand(run func()) {
	c.entry.commandMu.Lock()
	defer c.entry.commandMu.Unlock()
	run()
}

// Connect opens or resumes a connection's session, and takes that over from any older connection.
// Another user's session is taken only if mayTakeOver allows it. The CONNACK must wait for the ticket.
func (r *Registry) Connect(c *Conn, mayTakeOver func(owner, user string) bool) (storage.Ticket, error) {
	var old *Conn
	r.mu.Lock()
	if e := r.entries[c.ID]; e != nil {
		old = e.conn
	}
	r.mu.Unlock()
	if old != nil && !c.Confirmation.wasAskedFor() {
		wait.For(old.whenDone(), takeoverTimeout)
	}
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	if err := r.checkConfirmation(c); err != nil {
		return 0, err
	}
	return r.connect(c, mayTakeOver)
}

func (r *Registry) connect(c *Conn, mayTakeOver func(owner, user string) bool) (ticket storage.Ticket, _ error) {
	o, e := r.options, r.entries[c.ID]
	diskFull := storage.CheckDiskSpace(o.Store)
	switch {
	case r.closed:
		return 0, worker.ErrStopping
	case e != nil && e.record.User != c.User && !e.record.AnyUser && !mayTakeOver(e.record.User, c.User):
		return 0, message.Refuse(message.NotAuthorized, "the client ID belongs to another user's session")
	case diskFull != nil && c.Expiry > 0 && (e == nil || !e.Persistent()):
		return 0, diskFull
	case e == nil || e.conn == nil || e.record.Client != c.Client:
		if err := o.Admit(c.Client); err != nil {
			return 0, err
		}
	}
	if e != nil {
		ticket = r.takeOver(e, c)
		e = r.entries[c.ID]
	}
	o.Router.SetAdmission(c.Client, c.Admission) // only now, since an older connection's will has its own rights
	if c.SessionPresent = e != nil; !c.SessionPresent {
		e = &Entry{Session: session.New(o.Shared, o.Store.NewID(), c.ID, c.Expiry > 0 || o.StoreClean)}
		o.Router.AddSession(e.Session, c.Client, nil)
	} else if e.record.Client != c.Client {
		o.Router.ChangeUser(e.record.Client, c.Client)
	}
	ticket = max(ticket, r.attach(e, c))
	if c.SessionPresent && storage.CheckDiskSpace(o.Store) != nil {
		ticket = 0 // the session is stored already, and draining it must not wait for space
	}
	return ticket, nil
}

// Rejoin gives a cluster's connection its session back, with the subscriptions that its node knows
// of, and waits for no commit. It never takes another connection's session. One that has ended
// is made again only if mayRecreate allows it.
func (r *Registry) Rejoin(c *Conn, subs []message.Subscription, mayRecreate func() bool) error {
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	switch e := r.entries[c.ID]; {
	case r.closed:
		return worker.ErrStopping
	case e != nil && !e.ended && e.record.Connection == c.ConnectionID && (c.Will == nil || e.record.Will != nil):
		if e.conn != nil { // its node has come back before it was missed
			r.evict(e, ErrEvicted)
		}
		r.attach(e, c)
	case e == nil && mayRecreate():
		c.CleanStart = true
		if _, err := r.connect(c, nil); err != nil { // there is no session to take over
			return err
		}
	case e != nil && e.conn != nil:
		return errTakenOver
	default:
		return errSessionLost
	}
	r.options.Router.SetSubscriptions(c.Client, subs)
	return nil
}

// Disconnect parts a connection from its session. expiry, if not nil, is a new Session Expiry Interval.
// cause is empty unless the edge has ended the connection.
func (r *Registry) Disconnect(c *Conn, discardWill bool, expiry *uint32, cause string) {
	r.ifAttached(c, func(e *Entry) {
		r.update(func() {
			if discardWill {
				e.record.Will = nil
			}
			if expiry != nil {
				e.record.Expiry = r.capExpiry(*expiry)
			}
		})
		if cause == "" && discardWill {
			cause = reasonDisconnected
		}
		r.detach(e, cmp.Or(cause, reasonLost))
	})
}

// Suspend is Disconnect for a connection whose node is out of reach. Its session and will wait for
// rejoinGrace. heard is when the node was last heard from: the device may have come back elsewhere since.
func (r *Registry) Suspend(c *Conn, heard time.Time) {
	r.ifAttached(c, func(e *Entry) {
		r.update(func() { e.record.Interrupted, e.lateSince = true, heard.UnixNano() })
		r.detach(e, reasonLost)
	})
}

// Conn returns a session's connection, or nil.
func (r *Registry) Conn(e *Entry) *Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return e.conn
}

// Evict ends a connection as if it were lost.
func (r *Registry) Evict(c *Conn, why *message.Refusal) {
	r.ifAttached(c, func(e *Entry) { r.evict(e, why) })
}

// ifAttached runs a step that takes a session from its connection, unless that has happened already.
func (r *Registry) ifAttached(c *Conn, step func(*Entry)) {
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	if e := c.entry; e.conn == c {
		step(e)
		r.advance(e)
	}
}

// Kick disconnects clients, ends their sessions and publishes their wills. They no longer count as using old names.
// It passes over those that picked does not accept, which is given nil for a client with no session. It returns how many it has kicked.
func (r *Registry) Kick(clientIDs []string, picked func(*Info) bool) (kicked int) {
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	for _, id := range clientIDs {
		if r.closed || !picked(r.Find(id)) {
			continue
		}
		if e := r.entries[id]; e != nil {
			if e.conn != nil {
				r.evict(e, message.Refuse(message.AdministrativeAction, "kicked by an operator"))
			}
			r.update(func() { e.record.Expiry, e.record.Interrupted = 0, false })
			r.advance(e)
		}
		r.options.OldNames.ForgetClient(id)
		kicked++
	}
	return kicked
}

// attach joins a session to its connection. Like the functions below, it is part of a step.
func (r *Registry) attach(e *Entry, c *Conn) storage.Ticket {
	r.setTimer(e, time.Time{})
	c.Expiry, c.Session, c.entry, c.since = r.capExpiry(c.Expiry), e.Session, e, time.Now()
	r.update(func() {
		e.record = storage.Session{ID: e.ID(), Client: c.Client, Admission: c.Admission, Expiry: c.Expiry, Will: c.Will, Connection: c.ConnectionID}
		e.conn, e.lateSince, e.attachedAt = c, 0, c.since.Sub(r.started)
		if !c.SessionPresent {
			r.entries[c.ID] = e
		}
		r.counts.Connected++
		r.counts.MostConnected = max(r.counts.MostConnected, r.counts.Connected)
		r.noteSeen(c.Client)
	})
	r.options.Count(c.Client, 1)
	r.announceArrival(e, c)
	// A clean session is stored only for its will, which then survives a crash.
	if !e.Persistent() && (c.Will == nil || storage.CheckDiskSpace(r.options.Store) != nil) {
		return 0
	}
	e.stored = true
	return r.save(e)
}

// takeOver readies a session for a new connection. It removes one that cannot be resumed.
func (r *Registry) takeOver(e *Entry, by *Conn) (ticket storage.Ticket) {
	if by.ConnectionID != "" && by.ConnectionID == e.record.Connection {
		r.update(func() { e.record.Will = nil }) // its node had no answer, and has sent the same CONNECT again
	}
	if e.conn != nil {
		r.evict(e, errTakenOver)
	}
	r.announceDeparture(e, netip.Addr{}, reasonRestart)
	r.update(func() {
		if e.record.Interrupted {
			e.record.Will, e.record.Connection = nil, "" // the client is back in time
		}
		if by.CleanStart {
			e.record.Expiry = 0
		}
	})
	wasStored := e.stored
	if r.advance(e); wasStored {
		ticket = r.options.Store.Latest()
	}
	return ticket
}

// evict parts a session from its connection, and closes that.
func (r *Registry) evict(e *Entry, why *message.Refusal) {
	link := e.conn.Link
	r.detach(e, why.Cause)
	link.Close(why)
}

// detach parts a session from its connection.
func (r *Registry) detach(e *Entry, reason string) {
	c := e.conn
	c.evicted.Store(true)
	c.AwaitIdle()
	e.Detach()
	r.options.OnDetach()
	r.update(func() {
		e.conn, e.record.DisconnectedAt = nil, time.Now()
		if r.counts.Connected--; !e.record.Interrupted {
			e.record.Connection = ""
		}
		r.noteSeen(c.Client)
	})
	r.save(e)
	if r.options.Count(c.Client, -1); !e.mayRejoin() {
		r.announceDeparture(e, c.Source, reason)
	}
}
