package broker

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ReplyTopic is where a client that names no Response Topic gets the replies to its commands.
const ReplyTopic = virtualtopic.Control + "/reply"

// control runs a control message to its end, so the client's next packet sees its effect.
func (c *Client) control(command string, in *message.Publish) (Receipt, error) {
	b := c.broker
	c.mu.Lock()
	repeat, err := c.isRepeat(in)
	c.mu.Unlock()
	if repeat || err != nil {
		return Receipt{Ticket: b.store.Latest()}, err
	}

	c.Flush()
	var receipt Receipt
	reply, err := b.controller.Control(c, command, in.Payload)
	if err != nil {
		refusal := message.AsRefusal(err, message.Rejected)
		receipt = Receipt{Code: refusal.Code, Cause: refusal.Cause}
		b.log.Warn("command refused", "client", c.ID, "command", clip(command), "cause", clip(refusal.Cause))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.evicted {
		return Receipt{}, errEvicted
	}
	if err == nil && in.QoS == message.ExactlyOnce {
		receipt.Ticket = c.resident.Take(in.PacketID)
	}
	c.reply(in, reply)
	return receipt, nil
}

// reply sends to this client alone, under the first reply topic that it has subscribed to.
func (c *Client) reply(request *message.Publish, payload []byte) {
	b := c.broker
	b.routeMu.RLock()
	subs := b.subscriptions.Of(c.ID)
	b.routeMu.RUnlock()

	m := message.Message{Payload: payload, Properties: request.Correlation, QoS: request.QoS}
	if b.store.Full() != nil {
		m.QoS = message.AtMostOnce
	}
	for _, name := range []string{string(request.ResponseTopic), ReplyTopic} {
		if topic.CheckName(name) != nil {
			continue
		}
		if deliveries := virtualtopic.Unrouted(name).Deliveries(c.Client, subs); len(deliveries) > 0 {
			c.publication.Begin(&m)
			deliveries[0].Via.Lent = true
			c.resident.Deliver(&deliveries[0].Envelope, &c.publication)
			return
		}
	}
}
