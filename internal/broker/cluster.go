package broker

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file is for the clients of a cluster, whose connections end at some node and can
// outlast the broker that has their sessions.

// A ConnectionState is what a node knows of a connection that has outlasted a broker.
type ConnectionState struct {
	Subscriptions []message.Subscription `json:"subscriptions,omitempty"`
	// MidExchange is set if a QoS 2 exchange is open, which only its own session can finish without a repeat.
	MidExchange bool `json:"mid_exchange,omitempty"`
}

// Rejoin gives a node's connection its session back, and waits for no commit.
//
// A session that has ended is made again only if the client can have missed nothing that was
// promised, and has no will that told others of its death. Otherwise it has to reconnect, and so knows.
func (b *Broker) Rejoin(request ConnectRequest, state ConnectionState, link session.Link) (*Client, error) {
	c := b.newClient(request, link)
	mayRecreate := func() bool { return !c.wasPromised(state) }
	if err := c.admit(func() error { return b.registry.Rejoin(&c.Conn, state.Subscriptions, mayRecreate) }); err != nil {
		return nil, err
	}
	c.rejoinReplays(state.Subscriptions)
	return c, nil
}

// wasPromised reports whether the client would be misled if its session were quietly made again.
func (c *Client) wasPromised(state ConnectionState) bool {
	var rules []*virtualtopic.Rule
	c.broker.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) { rules = table.RulesFor(c.Client) })
	return c.Will != nil || c.Expiry > 0 || state.MidExchange ||
		slices.ContainsFunc(state.Subscriptions, func(s message.Subscription) bool { return s.QoS > message.AtMostOnce || virtualtopic.IsReplay(s) }) ||
		slices.ContainsFunc(rules, func(r *virtualtopic.Rule) bool { return r.Kind == virtualtopic.Subscribe })
}

// Subscriptions lists those of the client's session.
func (c *Client) Subscriptions() []message.Subscription { return c.broker.router.Subscriptions(c.ID) }

// Suspend is Close for a client whose node is out of reach, and was last heard from at some time.
// Its session and will wait a little for the node to come back.
func (c *Client) Suspend(heard time.Time) {
	c.Flush()
	c.broker.registry.Suspend(&c.Conn, heard)
	c.release()
}

// RecordDrop counts a message that a client's node could not send it.
func (c *Client) RecordDrop(reason message.Drop, name string, count int) {
	c.broker.shared.Drops.Add(reason, c.ID, name, count)
}
