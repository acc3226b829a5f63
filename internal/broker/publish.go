package broker

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Receipt says how and when to acknowledge a packet.
type Receipt struct {
	// Ticket must be committed first.
	Ticket storage.Ticket
	Code   message.Code
	// Cause explains a Code that is a failure.
	Cause string
	// StoreFull is set if the message was refused for want of space, and should be sent again.
	StoreFull bool
}

// Publish routes a message. Its bytes are not used after the call. An error means that the
// client has broken the protocol or lost its session, and the connection must end.
func (c *Client) Publish(in *message.Publish) (receipt Receipt, err error) {
	pl, err := c.plan(in.Name)
	switch {
	case err != nil:
		return Receipt{}, err
	case pl.control:
		receipt, err = c.control(pl.command(), in)
	case in.QoS == message.AtMostOnce && !in.Retain:
		receipt = c.route(pl, in)
	default:
		receipt, err = c.routeInSession(pl, in)
	}
	if c.publication.Wrote && c.broker.store.Behind() && err == nil {
		c.Flush()
		err = c.broker.store.Wait(c.broker.store.Latest())
	}
	return receipt, err
}

// routeInSession routes a message that must not cross with those of a connection that
// takes the session over.
func (c *Client) routeInSession(pl *plan, in *message.Publish) (receipt Receipt, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if repeat, err := c.isRepeat(in); repeat || err != nil {
		return Receipt{Ticket: c.broker.store.Latest()}, err
	}
	if in.Retain {
		c.broker.retainMu.Lock()
		defer c.broker.retainMu.Unlock()
		if pl, err = c.plan(in.Name); err != nil {
			return Receipt{}, err
		}
	}
	return c.route(pl, in), nil
}

// isRepeat reports whether a QoS 2 publish has been taken before [MQTT-4.3.3-10]. c.mu is held.
func (c *Client) isRepeat(in *message.Publish) (bool, error) {
	if c.evicted {
		return false, errEvicted
	}
	if in.QoS != message.ExactlyOnce {
		return false, nil
	}
	taken, count := c.resident.Unreleased(in.PacketID)
	if !taken && count >= c.hello.MaxUnreleased {
		return false, message.Refuse(message.ReceiveMaximumExceeded, "more than %d QoS 2 messages await PUBREL", count)
	}
	return taken, nil
}

func (c *Client) route(pl *plan, in *message.Publish) Receipt {
	if refusal := c.refusal(pl, in); refusal != nil {
		c.broker.shared.Drops[dropFor(refusal.Code)].Add(1)
		c.logRefusal("publish", pl.name, refusal.Cause)
		return Receipt{Code: refusal.Code, Cause: refusal.Cause, StoreFull: refusal.Code == message.QuotaExceeded}
	}
	var along func() storage.Ticket
	if in.QoS == message.ExactlyOnce {
		along = func() storage.Ticket { return c.resident.Take(in.PacketID) }
	}
	c.send(pl, &in.Message, along)
	if pl.unheard(&in.Message) {
		return Receipt{Ticket: c.publication.Ticket, Code: message.NoMatchingSubscribers}
	}
	return Receipt{Ticket: c.publication.Ticket}
}

func (c *Client) refusal(pl *plan, in *message.Publish) *message.Refusal {
	if pl.refusal != nil {
		return pl.refusal
	}
	if in.ResponseTopic != nil {
		if refusal := CheckResponseTopic(string(in.ResponseTopic)); refusal != nil {
			return refusal
		}
	}
	if in.QoS > message.AtMostOnce {
		if err := c.broker.store.Full(); err != nil && pl.wouldStore(&in.Message) {
			return message.AsRefusal(err, message.QuotaExceeded)
		}
	}
	return nil
}

// CheckResponseTopic refuses a Response Topic that would mislead whoever answers. An answer
// to $me would go to the responder's own dummy topic, and one to $ctrl would be the
// responder's command, with its rights.
func CheckResponseTopic(name string) *message.Refusal {
	switch {
	case virtualtopic.IsMine(name):
		return message.Refuse(message.Rejected, "a Response Topic under $me would name the responder's dummy topic")
	case virtualtopic.IsControl(name):
		return message.Refuse(message.Rejected, "a Response Topic under $ctrl would make the response a control message")
	}
	return nil
}
