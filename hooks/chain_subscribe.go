package hooks

import (
	"cmp"
	"slices"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
)

// subscribeWithHooks lets the hooks change a SUBSCRIBE, and subscribes to those filters that the ACL hooks allow.
func (c *conn) subscribeWithHooks(pk *packets.Packet) error {
	ch, cl, asked := c.server.Hooks, c.hookClient, len(pk.Filters)
	failed := ch.run(mqtt.OnSubscribe, func(hook mqtt.Hook) error {
		*pk = hook.OnSubscribe(cl, *pk)
		return nil
	})
	var allowed packets.Subscriptions
	var positions []int // of the allowed filters in the packet
	for i, f := range pk.Filters {
		if failed == nil && ch.permits(cl, f.Filter, false) {
			allowed, positions = append(allowed, f), append(positions, i)
		} else {
			c.logRefusal("subscription", f.Filter, "a hook does not allow it")
		}
	}
	codes := slices.Repeat([]message.Code{message.NotAuthorized}, max(asked, len(pk.Filters)))
	err := c.subscribe(pk, allowed, func(ack *broker.SubAck) {
		for i, code := range ack.Codes {
			codes[positions[i]] = code
		}
		if len(allowed) < len(pk.Filters) {
			ack.Cause = cmp.Or(ack.Cause, "a hook does not allow this filter")
		}
		ack.Codes = codes[:asked] // the client expects a code for each filter that it sent
	})
	if err != nil {
		return err
	}
	reasons := make([]byte, len(pk.Filters))
	for i, f := range pk.Filters {
		if reasons[i] = byte(codes[i]); !codes[i].Failed() {
			cl.State.Subscriptions.Add(f.Filter, f)
		}
	}
	ch.notify(mqtt.OnSubscribed, func(hook mqtt.Hook) { hook.OnSubscribed(cl, *pk, reasons) })
	return nil
}

// unsubscribeWithHooks lets the hooks change an UNSUBSCRIBE, and tells them once it has taken effect.
func (c *conn) unsubscribeWithHooks(pk *packets.Packet) error {
	ch, cl, asked := c.server.Hooks, c.hookClient, len(pk.Filters)
	ch.notify(mqtt.OnUnsubscribe, func(hook mqtt.Hook) { *pk = hook.OnUnsubscribe(cl, *pk) })
	if err := c.unsubscribe(pk, asked); err != nil {
		return err
	}
	for _, f := range pk.Filters {
		cl.State.Subscriptions.Delete(f.Filter)
	}
	ch.notify(mqtt.OnUnsubscribed, func(hook mqtt.Hook) { hook.OnUnsubscribed(cl, *pk) })
	return nil
}
