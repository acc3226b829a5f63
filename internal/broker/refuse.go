package broker

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file has the reasons for which the path of a message refuses one.

// checkSpace refuses a QoS 1 or 2 message that the store has no room for. That includes one which
// would join a long queue while the store keeps the rest of its room for short ones.
func (p *publisher) checkSpace(pl *routing.Plan, m *message.Message) (err error) {
	store := p.broker.store
	if store.FullFor(storage.AnyQueue) == nil {
		return nil
	}
	if pl.Keeps(m) || p.Message.HasFailed() || p.WouldRecord(pl) {
		err = store.Full()
	}
	p.EachAudience(pl, func(a *routing.Audience) {
		a.EachQueue(&p.Message, func(name string, bytes int64) {
			if err != nil {
				return
			}
			if err = store.FullFor(bytes); errors.Is(err, storage.ErrLongQueue) {
				err = fmt.Errorf("%w: that of %s holds %s, and the last tenth of the room is kept for short ones",
					err, message.Clip(name), humanize.Bytes(uint64(bytes)))
			}
		})
	})
	return err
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

// refuse counts, logs and answers a publish that is not taken.
func (c *Client) refuse(pl *routing.Plan, in *message.Publish, refusal *message.Refusal, reason message.Drop) Receipt {
	c.drop(pl, &in.Message, message.Loss{Reason: reason, Cause: refusal.Cause})
	c.logRefusal("publish", pl.Name, refusal.Cause)
	receipt := Receipt{Code: refusal.Code, Cause: refusal.Cause}
	if reason == message.DropStoreFull || reason == message.DropOverQuota {
		receipt.Mode = AckStoreFull
	}
	return receipt
}

// refusedByHook counts and answers a publish that a hook has kept from being routed.
func (c *Client) refusedByHook(pl *routing.Plan, in *message.Publish) (receipt Receipt, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if repeat, err := c.isRepeat(in); repeat || err != nil {
		return Receipt{Ticket: c.broker.store.Latest()}, err
	}
	if in.Refusal.Code.Failed() {
		return c.refuse(pl, in, in.Refusal, dropFor(in.Refusal)), nil
	}
	c.drop(pl, &in.Message, message.Loss{Reason: message.DropFiltered, Cause: "a hook has kept it from being routed"})
	return c.acceptUnrouted(in), nil
}

// acceptUnrouted answers a publish that goes nowhere as if it had been routed.
func (c *Client) acceptUnrouted(in *message.Publish) (receipt Receipt) {
	if in.QoS == message.ExactlyOnce && c.broker.store.Full() == nil {
		receipt.Ticket = c.Session.SavePacketID(in.PacketID)
	}
	return receipt
}

func dropFor(refusal *message.Refusal) message.Drop {
	if refusal.Code == message.NotAuthorized {
		return message.DropNotAuthorized
	}
	return message.DropRefused
}
