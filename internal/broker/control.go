package broker

import (
	"strings"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ReplyTopic is where a client that names no Response Topic gets the replies to its commands.
const ReplyTopic = virtualtopic.Control + "/reply"

// A Caller is who runs a command.
type Caller = admin.Caller

// A Controller runs commands.
type Controller interface {
	// Control returns a reply even with an error. If refused is not nil, it runs nothing
	// and words the reply for that error.
	Control(caller Caller, command string, payload []byte, refused error) (reply []byte, err error)
}

// control runs a control message to its end, so the client's next packet sees its effect.
func (c *Client) control(name string, in *message.Publish) (receipt Receipt, err error) {
	_, command, _ := strings.Cut(name, "/")
	c.Flush()
	if in.QoS != message.ExactlyOnce {
		return c.runCommand(command, in)
	}
	c.RunCommand(func() { receipt, err = c.runCommand(command, in) })
	return receipt, err
}

func (c *Client) runCommand(command string, in *message.Publish) (receipt Receipt, _ error) {
	b := c.broker
	c.mu.Lock()
	repeat, err := c.isRepeat(in)
	c.mu.Unlock()
	if repeat || err != nil {
		return Receipt{Ticket: b.store.Latest()}, err
	}

	caller := Caller{Client: c.Client, Operator: c.operator.Load() && b.checkLogin(&c.Conn) == nil, Assigned: c.Assigned, Source: c.Source, Via: "mqtt from " + c.Source.String(), Connection: &c.direct}
	if c.Node != "" {
		caller.Via += " at " + c.Node
	}
	// Once its packet ID is saved, a QoS 2 command cannot run again. A change saves it in its own
	// commit, so that no crash or new leader finds one without the other.
	saved, packetID := false, in.PacketID
	if in.QoS == message.ExactlyOnce {
		caller.OnCommit = func() {
			if !saved {
				c.Session.SavePacketID(packetID)
				saved = true
			}
		}
	}
	payload, refused := in.Payload, error(nil)
	if !caller.Operator {
		payload, refused = c.limitCommand(command, payload)
	}
	reply, err := b.controller.Control(caller, command, payload, refused)
	if err != nil {
		refusal := message.AsRefusal(err, message.Rejected)
		receipt = Receipt{Code: refusal.Code, Cause: refusal.Cause}
		if caller.Operator || c.mayLog() {
			b.log.Warn("command refused", "client", c.ID, "user", c.User, "command", message.Clip(command), "cause", message.Clip(refusal.Cause))
		}
	}
	// A failing PUBREC would free the packet ID of a change that is stored. The reply still has the error.
	if caller.OnCommit != nil && (err == nil || saved) {
		caller.OnCommit()
		receipt = Receipt{Ticket: b.store.Latest()}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	evicted := c.IsEvicted()
	if saved || !evicted { // a repeat gets no reply, so this one goes to the session's next connection
		c.reply(in, reply)
	}
	if evicted {
		return Receipt{}, registry.ErrEvicted
	}
	return receipt, nil
}

// limitCommand refuses what a client that is no operator may not ask. It returns no payload if that is too large even to be read.
func (c *Client) limitCommand(command string, payload []byte) ([]byte, error) {
	limits := c.broker.limits
	if len(payload) > limits.MaxControlSize {
		return nil, message.Refuse(message.QuotaExceeded, "a control message cannot exceed %d bytes (limits.max_control_size)", limits.MaxControlSize)
	}
	limiter, most := &c.controlRate, limits.MaxControlRate
	if command == route.RouteCommand && c.direct.IsService() {
		// A service asks for all its routes at once, when it starts and when rights change.
		limiter, most = &c.routeRate, max(most, route.MaxRoutes)
	}
	if *limiter == nil {
		*limiter = rate.NewLimiter(rate.Limit(most), most)
	}
	switch {
	case !(*limiter).Allow():
		return payload, message.Refuse(message.QuotaExceeded, "more than %d control messages a second (limits.max_control_rate)", most)
	case c.broker.hooks.EdgeACL && (command == string(virtualtopic.Bind) || command == "find"): // a hook cannot check their topics
		return payload, message.Refuse(message.NotAuthorized, "an ACL hook decides on rights here, so only an operator may run %s", command)
	}
	return payload, nil
}

// reply sends to this client alone, under the first reply topic that it has subscribed to.
func (c *Client) reply(request *message.Publish, payload []byte) {
	b, pub := c.broker, &c.Message.Publication
	var subscriber virtualtopic.Subscriber
	b.router.Read(func(_ *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		subscriber = subs.Subscriber(c.Client, subs.Of(c.ID))
	})
	m := message.Message{Payload: payload, Properties: request.Correlation, QoS: request.QoS}
	if b.store.Full() != nil {
		m.QoS = message.AtMostOnce
	}
	for _, name := range []string{string(request.ResponseTopic), ReplyTopic} {
		if topic.CheckName(name) != nil {
			continue
		}
		switch deliveries := virtualtopic.Unrouted(name).Deliveries(subscriber); {
		case len(deliveries) == 0:
			continue
		case c.direct.IsService() && deliveries[0].QoS == message.AtMostOnce:
			directsvc.SendAhead(&c.Conn, name, m, pub)
		default:
			pub.Begin(nil, &m)
			deliveries[0].Via.Lent = true
			c.Session.Deliver(&deliveries[0].Envelope, pub)
		}
		return
	}
}
