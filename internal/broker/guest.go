package broker

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file is for the clients of a cluster, whose connections end at some node and can
// outlast the broker that has their sessions.

// A Role is what a broker is to a cluster.
type Role uint8

// The roles.
const (
	// Single is a broker in no cluster.
	Single Role = iota
	// Leader has the sessions of all nodes. It stores clean sessions too, since their
	// connections go on under the next leader.
	Leader
	// Isolated serves a node that has lost its cluster: QoS 0 among its own clients, and no change.
	Isolated
)

// rejoinGrace is how long a session waits for its node to find the leader again.
const rejoinGrace = 3 * time.Second

// ErrIsolated is why an Isolated broker refuses something.
var ErrIsolated = message.Refuse(message.ServerUnavailable,
	"this node cannot reach a majority of its cluster, so it stores and changes nothing; use another node, or try again later")

func (b *Broker) checkNotIsolated() error {
	if b.role == Isolated {
		return ErrIsolated
	}
	return nil
}

// An EdgeLogin says who the edge has logged a connection in as.
type EdgeLogin struct {
	// Node and Connection are set only in a cluster. Connection tells this connection from all others.
	Node, Connection   string
	User               string
	Operator, Assigned bool
}

var errSessionLost = message.Refuse(message.ServerUnavailable, "the session did not outlast the time that this node was cut off")

// A ConnectionState is what a node knows of a connection that has outlasted a broker.
type ConnectionState struct {
	Subscriptions []message.Subscription `json:"subscriptions,omitempty"`
	// Unknown is set if it began on an isolated node, so that no leader has seen it.
	Unknown bool `json:"unknown,omitempty"`
	// MidExchange is set if a QoS 2 exchange is open, which only its own session can finish without a repeat.
	MidExchange bool `json:"mid_exchange,omitempty"`
}

// promised reports whether a client would be misled if its session were quietly made again.
func (b *Broker) promised(c *Client, past ConnectionState) bool {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return c.request.Will != nil || c.request.Expiry > 0 || past.MidExchange ||
		slices.ContainsFunc(past.Subscriptions, func(s message.Subscription) bool { return s.QoS > message.AtMostOnce }) ||
		slices.ContainsFunc(b.rules.RulesFor(c.Client), func(r *virtualtopic.Rule) bool { return r.Kind == virtualtopic.Subscribe })
}

// Rejoin gives a guest its session back, with the subscriptions that its node knows of, and
// waits for no commit. It never takes another connection's session.
//
// A session that has ended is made again only if the client can have missed nothing that was
// promised, and has no will that told others of its death. Otherwise it has to reconnect, and so knows.
func (b *Broker) Rejoin(request ConnectRequest, past ConnectionState, link session.Link) (*Client, error) {
	if b.role == Isolated {
		request.Expiry = 0
	}
	c := b.newClient(request, link)

	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	switch r := b.residents[c.ID]; {
	case b.closed:
		return nil, ErrStopping
	case r != nil && !r.ended && r.record.Connection == request.Login.Connection && (request.Will == nil || r.record.Will != nil):
		if old := r.client; old != nil { // its node has come back before it was missed
			b.leave(r)
			old.link.Close(errEvicted)
		}
		if r.timer != nil {
			r.timer.Stop()
		}
		b.seat(r, c)
	case b.role == Isolated || r == nil && (past.Unknown || !b.promised(c, past)):
		c.request.CleanStart = true
		if _, err := b.admitLocked(c); err != nil {
			return nil, err
		}
	case r != nil && r.client != nil:
		return nil, message.Refuse(message.SessionTakenOver, "another connection has this client ID")
	default:
		return nil, errSessionLost
	}
	b.setSubscriptions(c, past.Subscriptions)
	return c, nil
}

func (b *Broker) setSubscriptions(c *Client, subs []message.Subscription) {
	wanted, r := make(map[string]bool, len(subs)), c.resident
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	for _, sub := range subs {
		wanted[sub.String()] = true
		held, _ := b.subscriptions.Find(c.ID, sub)
		// Rejoining is not subscribing anew, and the node knows nothing of splits.
		if sub.LeftSplits = held.LeftSplits; held != sub {
			if b.addSubscription(r, c.Client, sub); r.Persistent() {
				b.store.SaveSubscription(r.id, sub)
			}
		}
	}
	for _, sub := range b.subscriptions.Of(c.ID) {
		if !wanted[sub.String()] {
			b.removeSubscription(r, c.Client, sub)
			r.deleteSubscription(b.store, sub)
		}
	}
	for _, sub := range b.removeOrphans(r) {
		r.deleteSubscription(b.store, sub)
	}
}

// Subscriptions lists those of the client's session.
func (c *Client) Subscriptions() []message.Subscription {
	c.broker.routeMu.RLock()
	defer c.broker.routeMu.RUnlock()
	return c.broker.subscriptions.Of(c.ID)
}

// Suspend is Close for a guest whose node is out of reach. Its session and will wait for rejoinGrace.
// heard is when the node was last heard from: the device may have come back elsewhere since.
func (c *Client) Suspend(heard time.Time) {
	c.Flush()
	b := c.broker
	b.lifeMu.Lock()
	if r := c.resident; r.client == c {
		r.record.Interrupted, r.leftoverSince = true, heard.UnixNano()
		b.leave(r)
		b.advance(r)
	}
	b.lifeMu.Unlock()
	c.release()
}

// RecordDrop counts a message that a client's node could not send it.
func (c *Client) RecordDrop(reason message.Drop, name string, count int) {
	c.broker.shared.Drops.Add(reason, c.ID, name, count)
}

// Untouched reports whether users have stored nothing: no rule but the config's, no retained
// value, no description, no persistent session.
func (b *Broker) Untouched() bool {
	if b.touched.Load() {
		return false
	}
	touched := slices.ContainsFunc(b.Rules(Caller{Operator: true}), func(r *virtualtopic.Rule) bool { return r.Owner != virtualtopic.ByConfig })
	touched = touched || slices.ContainsFunc(b.history.Entries(), func(e history.Entry) bool { return e.Command == "describe" })
	b.lifeMu.Lock()
	for _, r := range b.residents {
		touched = touched || r.record.Expiry > 0
	}
	b.lifeMu.Unlock()
	b.retainMu.Lock()
	touched = touched || len(b.held) > 0
	b.retained.byTopic.Levels("", func(level string, _ *storage.RetainedValue, _ bool) {
		touched = touched || level != virtualtopic.System
	})
	b.retainMu.Unlock()
	b.touched.Store(touched)
	return !touched
}
