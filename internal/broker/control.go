package broker

import (
	"cmp"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ReplyTopic is where a client that names no Response Topic gets the replies to its commands.
const ReplyTopic = virtualtopic.Control + "/reply"

// SomeClient stands for a publisher that is not named.
const SomeClient = "(some client)"

// A Caller is who runs a command. Its ID is empty if it is not an MQTT client.
type Caller struct {
	virtualtopic.Client
	Operator bool
	// Assigned is set if the broker chose the ID.
	Assigned bool
	// Via says how the command came, for the history.
	Via string

	connection *Client
	exchange   *exchange // set if the command came at QoS 2
}

// An exchange is the QoS 2 exchange that brought a command.
type exchange struct {
	resident *resident
	packetID uint16
	taken    bool
}

// take records the packet ID, after which the session's client cannot run the command again. A change
// calls it within the Hold that stores it, so that no crash or new leader finds one without the other.
func (e *exchange) take() {
	if e != nil && !e.taken {
		e.resident.SavePacketID(e.packetID)
		e.taken = true
	}
}

// A Controller runs commands.
type Controller interface {
	// Control returns a reply even with an error. If refused is not nil, it runs nothing
	// and words the reply for that error.
	Control(caller Caller, command string, payload []byte, refused error) (reply []byte, err error)
}

// control runs a control message to its end, so the client's next packet sees its effect.
func (c *Client) control(command string, in *message.Publish) (Receipt, error) {
	b := c.broker
	c.Flush()
	var once *exchange
	if in.QoS == message.ExactlyOnce {
		// A client that has reconnected sends the command again, perhaps while it still runs.
		c.resident.commandMu.Lock()
		defer c.resident.commandMu.Unlock()
		once = &exchange{resident: c.resident, packetID: in.PacketID}
	}
	c.mu.Lock()
	repeat, err := c.isRepeat(in)
	c.mu.Unlock()
	if repeat || err != nil {
		return Receipt{Ticket: b.store.Latest()}, err
	}

	var receipt Receipt
	caller := Caller{Client: c.Client, Operator: c.operator.Load(), Assigned: c.Assigned, Via: "mqtt from " + c.request.Source.String(), connection: c, exchange: once}
	if node := c.request.Login.Node; node != "" {
		caller.Via += " at " + node
	}
	payload, refused := in.Payload, error(nil)
	if !caller.Operator {
		payload, refused = c.limitControl(command, payload)
		refused = cmp.Or(refused, b.hooks.checkCommand(command))
	}
	reply, err := b.controller.Control(caller, command, payload, refused)
	if err != nil {
		refusal := message.AsRefusal(err, message.Rejected)
		receipt = Receipt{Code: refusal.Code, Cause: refusal.Cause}
		if caller.Operator || c.mayLog() {
			b.log.Warn("command refused", "client", c.ID, "user", c.User, "command", clip(command), "cause", clip(refusal.Cause))
		}
	}

	// A failing PUBREC would free the packet ID of a change that is stored. The reply still has the error.
	taken := once != nil && (err == nil || once.taken)
	if taken {
		once.take()
		receipt = Receipt{Ticket: b.store.Latest()}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if taken || !c.evicted { // a repeat gets no reply, so this one goes to the session's next connection
		c.reply(in, reply)
	}
	if c.evicted {
		return Receipt{}, errEvicted
	}
	return receipt, nil
}

// limitControl returns no payload if it is too large even to be read.
func (c *Client) limitControl(command string, payload []byte) ([]byte, error) {
	limits := c.broker.limits
	if len(payload) > limits.MaxControlSize {
		return nil, message.Refuse(message.QuotaExceeded, "a control message cannot exceed %d bytes (limits.max_control_size)", limits.MaxControlSize)
	}
	limiter, most := &c.controlRate, limits.MaxControlRate
	if command == route.RouteCommand && c.service != nil {
		// A service asks for all its routes at once, when it starts and when rights change.
		limiter, most = &c.routeRate, max(most, route.MaxRoutes)
	}
	if *limiter == nil {
		*limiter = rate.NewLimiter(rate.Limit(most), most)
	}
	if !(*limiter).Allow() {
		return payload, message.Refuse(message.QuotaExceeded, "more than %d control messages a second (limits.max_control_rate)", most)
	}
	return payload, nil
}

// reply sends to this client alone, under the first reply topic that it has subscribed to.
func (c *Client) reply(request *message.Publish, payload []byte) {
	b := c.broker
	b.routeMu.RLock()
	listener := b.subscriptions.Subscriber(c.Client, b.subscriptions.Of(c.ID))
	b.routeMu.RUnlock()

	m := message.Message{Payload: payload, Properties: request.Correlation, QoS: request.QoS}
	if b.store.Full() != nil {
		m.QoS = message.AtMostOnce
	}
	for _, name := range []string{string(request.ResponseTopic), ReplyTopic} {
		if topic.CheckName(name) != nil {
			continue
		}
		switch deliveries := virtualtopic.Unrouted(name).Deliveries(listener); {
		case len(deliveries) == 0:
			continue
		case c.service != nil && deliveries[0].QoS == message.AtMostOnce:
			c.service.tell(name, m, &c.publication)
		default:
			c.publication.Begin(nil, &m)
			deliveries[0].Via.Lent = true
			c.resident.Deliver(&deliveries[0].Envelope, &c.publication)
		}
		return
	}
}
