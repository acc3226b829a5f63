package hooks

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// newHookClient makes the client that added hooks see, from the CONNECT as it was sent. Its Net.Conn is the
// real connection, so a hook can read a TLS certificate from it, or end it with Stop.
func (h *handshake) newHookClient(pk packets.Packet) {
	cl := h.server.Hooks.clients.NewClient(h.transport.stream, h.transport.listener.Name, "", false)
	cl.ParseConnect(h.transport.listener.Name, pk)
	cl.ID, cl.Net.Remote = h.request.ClientID, h.RemoteAddr().String()
	if h.request.Login.Assigned {
		cl.Properties.Props.AssignedClientID = cl.ID
	}
	if h.request.Will != nil {
		cl.Properties.Will = toMochiWill(h.request.Will)
	}
	if h.credentials.Certified {
		cl.Properties.Username = []byte(h.credentials.User)
	}
	h.hookClient, h.connectPacket = cl, &pk
}

// establishWithHooks raises OnSessionEstablish, and puts into the request the client ID and will that the
// hooks have left. It returns the link that the broker is to deliver through.
func (h *handshake) establishWithHooks() (_ broker.Link, err error) {
	ch, cl, request := h.server.Hooks, h.hookClient, &h.request
	ch.notify(mqtt.OnSessionEstablish, func(hook mqtt.Hook) { hook.OnSessionEstablish(cl, *h.connectPacket) })
	if cl.ID != request.ClientID {
		if cl.ID == "" || len(cl.ID) > topic.MaxLength || topic.CheckText(cl.ID) != nil {
			return nil, message.Refuse(message.ClientIDInvalid, "a hook made the client ID invalid")
		}
		request.ClientID = cl.ID
	}
	if request.Will, err = changeWill(*cmp.Or(request.Will, new(message.Will)), cl.Properties.Will); err != nil {
		return nil, message.Refuse(message.TopicInvalid, "will: %v", err)
	}
	// mochi does not check a will, so a client could write anywhere by dropping its connection.
	if will := request.Will; will != nil && !ch.permits(cl, will.Topic, true) {
		h.logRefusal("will", will.Topic, "an ACL hook does not allow writing to its topic")
		request.Will = nil
	}
	if ch.Provides(mqtt.OnACLCheck) {
		return &aclLink{&h.out, cl}, nil
	}
	return &h.out, nil
}

// connectedWithHooks follows the CONNACK.
func (h *handshake) connectedWithHooks() {
	ch, cl, pk := h.server.Hooks, h.hookClient, *h.connectPacket
	ch.connected.Store(h.client.ConnAck().Client, cl)
	ch.notify(mqtt.OnSessionEstablished, func(hook mqtt.Hook) { hook.OnSessionEstablished(cl, pk) })
}

// disconnectedWithHooks follows the end of an accepted connection. err is what ended its reading.
func (c *conn) disconnectedWithHooks(err error) {
	ch, cl, ack := c.server.Hooks, c.hookClient, c.client.ConnAck()
	switch why := c.out.reason(); {
	case why == nil && errors.Is(err, errDisconnect):
		cl.Stop(packets.CodeDisconnect)
		if err = nil; !c.disconnect.DiscardWill {
			err = packets.CodeDisconnectWillMessage
		}
	case why == nil:
	case why.Code == message.SessionTakenOver:
		err = packets.ErrSessionTakenOver
	case why.Code == message.ServerShuttingDown:
		err = packets.ErrServerShuttingDown
	default:
		err = packets.Code{Code: byte(why.Code), Reason: why.Cause}
	}
	cl.Stop(err)
	ch.connected.CompareAndDelete(ack.Client, cl)
	expire := *cmp.Or(c.disconnect.Expiry, &ack.Expiry) == 0
	ch.notify(mqtt.OnDisconnect, func(hook mqtt.Hook) { hook.OnDisconnect(cl, err, expire) })
	if expire && !errors.Is(err, packets.ErrSessionTakenOver) {
		pk := packets.Packet{
			FixedHeader: packets.FixedHeader{Type: packets.Unsubscribe}, Filters: slices.Collect(maps.Values(cl.State.Subscriptions.GetAll())),
		}
		ch.notify(mqtt.OnUnsubscribed, func(hook mqtt.Hook) { hook.OnUnsubscribed(cl, pk) })
	}
}

// logRefusal logs what a hook has refused, at the rate that the broker allows for its own refusals.
func (c *conn) logRefusal(what, name, cause string) {
	if c.refusalLog == nil {
		c.refusalLog = rate.NewLimiter(1, 50)
	}
	if c.refusalLog.Allow() {
		c.server.Log.Warn(what+" refused", "client", c.hookClient.ID, "user", string(c.hookClient.Properties.Username), "topic", name[:min(len(name), 256)], "cause", cause)
	}
}
