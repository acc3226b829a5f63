package broker

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Receipt says how and when to acknowledge a packet. With a fifth field, the compiler would
// no longer keep it in registers.
type Receipt struct {
	// Ticket must be committed first.
	Ticket storage.Ticket
	Code   message.Code
	// Cause explains a Code that is a failure.
	Cause string
	Mode  AckMode
}

// An AckMode keeps a packet from being acknowledged in the usual way.
type AckMode uint8

// The zero AckMode is the usual way.
const (
	AckStoreFull AckMode = iota + 1 // the message was refused for want of space, and should be sent again
	AckLater                        // the answer comes through Link.Answer instead
)

// Publish routes a message. Its bytes are not used after the call. An error means that the
// client has broken the protocol or lost its session, and the connection must end.
func (c *Client) Publish(in *message.Publish) (receipt Receipt, err error) {
	b := c.broker
	c.subject.Begin(&in.Message, c.ID, c.User)
	pl, err := c.plan(in.Name)
	switch {
	case err != nil:
		return Receipt{}, err
	case in.Refusal != nil:
		return c.reject(pl, in)
	case pl.way == toControl:
		receipt, err = c.control(pl.command(), in)
	case pl.way == direct && in.QoS == message.AtMostOnce && !in.Retain && !pl.holds && pl.tails == nil && pl.seeAt > b.clock.Load():
		receipt = c.route(pl, in)
	default:
		receipt, err = c.routeInSession(pl, in)
	}
	if c.publication.Wrote && b.store.Behind() && err == nil {
		c.Flush()
		err = b.store.Wait(b.store.Latest())
	}
	return receipt, err
}

// routeInSession routes a message that needs more than its plan, or that must not cross
// with those of a connection that takes the session over.
func (c *Client) routeInSession(pl *plan, in *message.Publish) (receipt Receipt, err error) {
	for done := false; !done; {
		switch {
		case pl.way != byGuess && pl.way != byMatch:
		case checkResponse(in) != nil:
			pl = &plan{name: pl.name, refusal: checkResponse(in)} // before it leaves any trace
		case pl.way == byGuess:
			pl = c.guess(pl, in.Payload)
		default:
			pl = c.match(&in.Message)
		}
		if pl.tails != nil {
			c.awaitTails(pl)
		}
		if pl.seeAt <= c.broker.clock.Load() {
			c.see(pl, in.Payload)
		}
		pl, receipt, done, err = c.tryRoute(pl, in)
	}
	return receipt, err
}

// tryRoute is not done if the plan has meanwhile lost its learned bind, or gained a tail.
func (c *Client) tryRoute(stale *plan, in *message.Publish) (pl *plan, _ Receipt, done bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// What a client sent at QoS 0 before it reconnected is still delivered.
	if in.QoS > message.AtMostOnce || in.Retain {
		if repeat, err := c.isRepeat(in); repeat || err != nil {
			return nil, Receipt{Ticket: c.broker.store.Latest()}, true, err
		}
	}
	if pl = c.renew(stale); in.Retain || pl.holds {
		c.broker.retainMu.Lock()
		defer c.broker.retainMu.Unlock()
		pl = c.renew(pl)
	}
	if pl.way == byGuess || pl.way == byMatch || pl.tails != nil {
		return pl, Receipt{}, false, nil
	}
	return pl, c.route(pl, in), true, nil
}

// isRepeat reports whether a QoS 2 publish has been taken before [MQTT-4.3.3-10]. c.mu is held.
func (c *Client) isRepeat(in *message.Publish) (bool, error) {
	if c.evicted {
		return false, errEvicted
	}
	if in.QoS != message.ExactlyOnce {
		return false, nil
	}
	taken, count := c.resident.AwaitingPubrel(in.PacketID)
	if !taken && count >= c.request.MaxUnreleased {
		return false, message.Refuse(message.ReceiveMaximumExceeded, "more than %d QoS 2 messages await PUBREL", count)
	}
	return taken, nil
}

func (c *Client) route(pl *plan, in *message.Publish) Receipt {
	if refusal := cmp.Or(pl.refusal, checkResponse(in)); refusal != nil {
		return c.refuse(pl, refusal, dropFor(refusal))
	}
	if c.service != nil && len(in.Properties) > 0 {
		pl = c.unmarked(pl, &in.Message)
	}
	var along func() storage.Ticket
	if in.QoS > message.AtMostOnce {
		if err := c.checkSpace(pl, &in.Message); err != nil {
			return c.refuse(pl, message.Refuse(message.QuotaExceeded, "%s", err), message.DropStoreFull)
		}
		if in.QoS == message.ExactlyOnce {
			along = func() storage.Ticket { return c.resident.SavePacketID(in.PacketID) }
		}
	}
	if !c.send(pl, &in.Message, along) {
		return Receipt{Ticket: c.publication.Ticket, Code: message.NoMatchingSubscribers}
	}
	return Receipt{Ticket: c.publication.Ticket}
}

func (c *Client) refuse(pl *plan, refusal *message.Refusal, reason message.Drop) Receipt {
	c.dropPlanned(reason, pl)
	c.logRefusal("publish", pl.name, refusal.Cause)
	receipt := Receipt{Code: refusal.Code, Cause: refusal.Cause}
	if reason == message.DropStoreFull {
		receipt.Mode = AckStoreFull
	}
	return receipt
}

func checkResponse(in *message.Publish) *message.Refusal {
	if in.ResponseTopic == nil {
		return nil
	}
	return CheckResponseTopic(string(in.ResponseTopic))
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
