package broker

import (
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
)

// willGrace is how long after a start the clients that the broker's stop or crash cut off
// get to come back, before their wills are published.
const willGrace = 10 * time.Second

// A resident is a client ID's place in the broker: its session, and what outlasts a connection.
type resident struct {
	*session.Session
	id uint64 // the session's in the store

	// commandMu is held while a QoS 2 control message runs, which can outlast its connection.
	commandMu sync.Mutex

	// lifeMu guards these.
	record storage.Session
	stored bool // the store has the record
	ended  bool // the session is over, though its will may still wait
	client *Client
	timer  *time.Timer
	// leftoverSince is 0 unless the will is left over. A retained value with a higher stamp outdates it.
	leftoverSince int64
}

type presence struct {
	connected, most int
	expired         int64
	// leftoverStamps has, by topic, the stamp of the last value that a leftover will set.
	leftoverStamps map[string]int64
}

func (b *Broker) restore(stored *storage.StoredSession, lanes []session.StoredSubqueue) {
	r := &resident{Session: session.Restore(&b.shared, stored, lanes), id: stored.ID, record: stored.Session, stored: true}
	r.record.Expiry = b.capExpiry(r.record.Expiry)
	if r.record.DisconnectedAt.IsZero() {
		r.record.DisconnectedAt, r.record.Interrupted = b.started, true
		b.save(r)
	}
	b.residents[r.record.Client.ID] = r
	for _, sub := range stored.Subscriptions {
		b.addSubscription(r, r.record.Client, sub)
	}
}

// admit gives c its session. The CONNACK must wait for the ticket.
func (b *Broker) admit(c *Client) (ticket storage.Ticket, err error) {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	return b.admitLocked(c)
}

func (b *Broker) admitLocked(c *Client) (ticket storage.Ticket, err error) {
	r := b.residents[c.ID]
	switch {
	case b.closed:
		return 0, ErrStopping
	case r != nil && r.record.User != c.User && !b.Policy().Open():
		return 0, message.Refuse(message.NotAuthorized, "the client ID belongs to another user's session")
	}
	if err := b.diskFull(); err != nil && c.Expiry > 0 && (r == nil || !r.Persistent()) {
		return 0, err
	}

	if r != nil {
		ticket = b.vacate(r, c.request.CleanStart)
		r = b.residents[c.ID]
	}
	if c.SessionPresent = r != nil; c.SessionPresent {
		b.renameUser(r, c)
	} else {
		id := b.store.NewID()
		r = &resident{Session: session.New(&b.shared, id, c.ID, c.Expiry > 0 || b.role == Leader), id: id}
		b.routeMu.Lock()
		b.residents[c.ID] = r
		b.routeMu.Unlock()
	}
	ticket = max(ticket, b.seat(r, c))
	if c.SessionPresent && b.diskFull() != nil {
		ticket = 0 // the session is stored already, and draining it must not wait for space
	}
	return ticket, nil
}

// seat joins a resident to its connection.
func (b *Broker) seat(r *resident, c *Client) (ticket storage.Ticket) {
	r.record = storage.Session{ID: r.id, Client: c.Client, Expiry: c.Expiry, Will: c.request.Will, Connection: c.request.Login.Connection}
	r.client, c.resident, r.leftoverSince = c, r, 0
	b.presence.connected++
	b.presence.most = max(b.presence.most, b.presence.connected)
	b.noteSeen(c.Client)

	// A clean session is stored only for its will, which then survives a crash.
	if r.Persistent() || r.record.Will != nil && b.diskFull() == nil {
		r.stored = true
		ticket = b.save(r)
	}
	return ticket
}

// vacate readies a resident for a new connection. It removes one that cannot be resumed.
func (b *Broker) vacate(r *resident, cleanStart bool) (ticket storage.Ticket) {
	if old := r.client; old != nil {
		b.leave(r)
		old.link.Close(message.Refuse(message.SessionTakenOver, "another connection has this client ID"))
	}
	if r.record.Interrupted {
		r.record.Will, r.record.Connection = nil, "" // the client is back in time
	}
	if cleanStart {
		r.record.Expiry = 0
	}
	wasStored := r.stored
	if b.advance(r); r.timer != nil {
		r.timer.Stop()
	}
	if wasStored {
		ticket = b.store.Latest()
	}
	return ticket
}

// leave parts a resident from its connection.
func (b *Broker) leave(r *resident) {
	c := r.client
	c.mu.Lock()
	c.evicted = true
	c.gone.Store(true)
	c.mu.Unlock()
	r.Detach()
	b.routeMu.RLock()
	b.callDealer()
	b.routeMu.RUnlock()
	r.client, r.record.DisconnectedAt = nil, time.Now()
	if b.presence.connected--; !r.record.Interrupted {
		r.record.Connection = ""
	}
	b.noteSeen(c.Client)
	b.save(r)
}

// ErrStopping is why a broker that is being closed ends or refuses a connection.
var ErrStopping = message.Refuse(message.ServerShuttingDown, "the broker is stopping")

func (b *Broker) interrupt(r *resident) {
	if r.timer != nil {
		r.timer.Stop()
	}
	if c := r.client; c != nil {
		r.record.Interrupted = true
		b.leave(r)
		c.link.Close(ErrStopping)
	}
}

// advance does what is due for a resident with no connection: it ends the session and
// publishes the will, each at its time, and sets a timer for what remains.
func (b *Broker) advance(r *resident) {
	now, record := time.Now(), &r.record
	after := func(seconds uint32) time.Time { return record.DisconnectedAt.Add(time.Duration(seconds) * time.Second) }

	var next time.Time
	graceEnds := b.started.Add(willGrace)
	if record.Interrupted && record.Connection != "" {
		// Its connection may well be alive, and nothing is due until its node has had time to say so.
		if graceEnds = record.DisconnectedAt; b.serving.After(graceEnds) {
			graceEnds = b.serving
		}
		if graceEnds = graceEnds.Add(rejoinGrace); graceEnds.After(now) {
			b.wakeAt(r, graceEnds)
			return
		}
	}
	if !r.ended && record.Expiry != NeverExpires {
		if next = after(record.Expiry); record.Expiry == 0 || !next.After(now) {
			b.end(r)
			next = time.Time{}
		}
	}
	if record.Will != nil {
		due := after(min(record.Will.Delay, record.Expiry))
		if record.Interrupted && due.Before(graceEnds) {
			due = graceEnds
		}
		if !due.After(now) || r.ended && !record.Interrupted {
			b.publishWill(r)
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}

	if b.wakeAt(r, next); next.IsZero() && r.ended {
		b.forget(r)
	}
}

// wakeAt sets a resident's timer, or with the zero time stops it.
func (b *Broker) wakeAt(r *resident, at time.Time) {
	if r.timer != nil {
		r.timer.Stop()
	}
	if !at.IsZero() {
		r.timer = time.AfterFunc(time.Until(at), func() { b.wake(r) })
	}
}

func (b *Broker) wake(r *resident) {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	if !b.closed && r.client == nil && b.residents[r.record.Client.ID] == r {
		b.advance(r)
	}
}

// end discards a session's subscriptions and messages.
func (b *Broker) end(r *resident) {
	if r.record.Expiry > 0 {
		b.presence.expired++
	}
	b.routeMu.Lock()
	subs := b.subscriptions.Of(r.record.Client.ID)
	for _, sub := range subs {
		b.removeSubscription(r, r.record.Client, sub)
		b.wideFilters.see(r.record.Client.ID, sub.Filter, r.record.DisconnectedAt)
	}
	b.routeMu.Unlock()

	// One commit, so that no crash leaves a session that is present but has lost its parts.
	b.store.BeginAtomic()
	defer b.store.EndAtomic()
	r.ended, r.record.Expiry, r.record.Connection = true, 0, ""
	b.save(r)
	for _, sub := range subs {
		r.deleteSubscription(b.store, sub)
	}
	r.End()
}

func (b *Broker) forget(r *resident) {
	if r.stored {
		r.stored = false
		b.store.DeleteSession(r.id)
	}
	if isAssigned(r.record.Client.ID) {
		b.forgetOldNameUse(r.record.Client.ID)
	}
	b.routeMu.Lock()
	delete(b.residents, r.record.Client.ID)
	b.routeMu.Unlock()
}

func (b *Broker) save(r *resident) storage.Ticket {
	if !r.stored {
		return 0
	}
	return b.store.SaveSession(r.record)
}
