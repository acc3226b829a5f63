package direct

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
)

func (c *Client) checkPublish(ctx context.Context, name string) error {
	if err := topic.CheckName(name); err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	if strings.HasPrefix(name, commandPrefix) {
		return errReserved
	}
	if c.closed.Load() {
		return ErrClosed
	}
	return ctx.Err()
}

// Publish sends a message at QoS 0: straight to the subscribers that can be reached so, and
// through the broker to all others. The payload is not
// used after the call.
//
// The first message on a topic waits for its route. A receiver that is slow holds Publish up.
// One that takes nothing for a second, or is silent for three, is reached through the broker until it recovers.
func (c *Client) Publish(ctx context.Context, topic string, payload []byte) error {
	if err := c.checkPublish(ctx, topic); err != nil {
		return err
	}
	r, err := c.routes.get(ctx, topic)
	if err != nil {
		return err
	}
	if r == nil {
		return c.relay(ctx, topic, payload, nil)
	}
	pass := r.session.lease.Load()
	if len(payload) > pass.maxPayload {
		return fmt.Errorf("the message exceeds the broker's limit of %d bytes", pass.maxPayload)
	}

	var few [8]*target
	served, relay := few[:0], r.relay
	send := func(t *target) {
		if t != nil && c.links.to(t).send(ctx, pass, t, payload) {
			served = append(served, t)
		} else {
			relay = true
		}
	}
	for _, t := range r.peers {
		send(t)
	}
	for _, g := range r.groups {
		// With a member out of reach, only the broker can keep the weights.
		if slices.ContainsFunc(g.members, func(t *target) bool { return !c.links.to(t).ready(ctx) }) {
			send(nil)
		} else {
			send(c.routes.next(g))
		}
	}
	if relay {
		return c.relay(ctx, topic, payload, servedProperties(served))
	}
	// The broker may have a subscriber that this route lacks, so it gets the message too. If the broker is
	// down, only the route's peers get it.
	if s := c.session.Load(); s != nil && !r.trusted(s) {
		if r.session == s {
			s.renewSoon()
		}
		if c.relay(ctx, topic, payload, servedProperties(served)) == nil {
			return nil
		}
	}
	r.unrelayed.Add(1)
	return nil
}

func servedProperties(served []*target) (userProperties []message.UserProperty) {
	for _, t := range served {
		if userProperties = append(userProperties, message.UserProperty{Key: route.ServedClient, Value: t.Client}); t.group != "" {
			userProperties = append(userProperties, message.UserProperty{Key: route.ServedGroup, Value: t.group})
		}
	}
	return userProperties
}

// relay sends a QoS 0 message through the broker.
func (c *Client) relay(ctx context.Context, name string, payload []byte, userProperties []message.UserProperty) error {
	properties, err := wire.PassThrough{User: userProperties}.Encode()
	if err != nil {
		return err
	}
	s := c.session.Load()
	if s == nil {
		return ErrNoBroker
	}
	return s.publish(ctx, name, &message.Message{Payload: payload, Properties: properties})
}

// relayReturned sends a message that one peer has given back through the broker, for that peer or its group alone.
func (c *Client) relayReturned(t *target, payload []byte) {
	// A member is named too, in case its split is gone by now.
	userProperties := []message.UserProperty{{Key: route.OnlyClient, Value: t.Client}}
	if t.group != "" {
		userProperties = append(userProperties, message.UserProperty{Key: route.OnlyGroup, Value: t.group})
	}
	t.sent.Add(-1)
	c.routes.refreshIfOld(t.name)
	if err := c.relay(c.ctx, t.name, payload, userProperties); err != nil {
		c.log.Debug("lost a message that a peer gave back", "peer", t.Client, "error", err)
	}
}

// PublishThroughBroker sends a message as any MQTT client does, at QoS 0 or 1, and retained if
// m.Retain is set. At QoS 1 it returns once the broker has acknowledged the message; after an
// error, the message may still have been taken. Its order among direct messages is not kept.
func (c *Client) PublishThroughBroker(ctx context.Context, m Message) error {
	if err := c.checkPublish(ctx, m.Topic); err != nil {
		return err
	}
	if m.QoS > byte(message.AtLeastOnce) {
		return errors.New("the QoS must be 0 or 1")
	}
	s := c.session.Load()
	if s == nil {
		return ErrNoBroker
	}
	return s.publish(ctx, m.Topic, &message.Message{Payload: m.Payload, QoS: message.QoS(m.QoS), Retain: m.Retain})
}
