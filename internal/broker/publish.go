package broker

import (
	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/sparkplug"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file is the path of a message, in the order in which a message takes it: Publish finds the plan,
// route admits the message, and send stores and delivers it. The Receipt has the edge acknowledge it.

// A publisher is one source of messages: a connection, a remote, a will, or the broker itself. It belongs to one goroutine.
type publisher struct {
	routing.Planner
	broker  *Broker
	current published // set while it is sent or dropped
}

func (b *Broker) newPublisher(who virtualtopic.Client) publisher {
	return publisher{Planner: b.router.NewPlanner(who), broker: b}
}

// Publish routes a message. Its bytes are not used after the call. An error means that the
// client has broken the protocol or lost its session, and the connection must end.
func (c *Client) Publish(in *message.Publish) (receipt Receipt, err error) {
	b := c.broker
	if c.metering != nil || b.quotas.InForce() {
		c.meter(in)
	}
	c.Begin(&in.Message)
	pl, err := c.Plan(in.Name) // binds, forwards and copies are applied here, once for each name
	switch {
	case err != nil:
		return Receipt{}, err
	case c.hasLostRights():
		return Receipt{}, registry.ErrEvicted
	case in.Refusal != nil:
		return c.refusedByHook(pl, in)
	case pl.Kind == routing.Control:
		receipt, err = c.control(pl.Name, in)
	case pl.Kind == routing.Fixed && in.QoS == message.AtMostOnce && !in.Retain && !pl.MayHold && pl.Barriers == nil && !pl.IsMapped() && !c.MustObserve(pl):
		receipt = c.route(pl, in) // the usual message needs nothing but its plan
	default:
		receipt, err = c.prepareAndRoute(pl, in)
	}
	if c.Message.Wrote && b.store.Behind() && err == nil {
		c.Flush()
		err = b.store.Wait(b.store.Latest())
	}
	return receipt, err
}

// prepareAndRoute first does what may take long, with no lock held: it chooses receivers by meaning,
// waits for a removed proxy to drain, runs programs, and shows the message to the catalogue.
func (c *Client) prepareAndRoute(pl *routing.Plan, in *message.Publish) (receipt Receipt, err error) {
	for pl != nil {
		switch {
		case !pl.NeedsMessage():
		case checkResponse(in) != nil:
			pl = routing.Refused(pl.Name, checkResponse(in)) // before it leaves any trace
		case pl.Kind == routing.ByMeaning:
			pl = c.planAndLearn(pl, in.Payload)
		default:
			pl = c.planMatch(&in.Message, c.embed)
		}
		if pl.Barriers != nil {
			c.awaitBarriers(pl)
		}
		if c.MustObserve(pl) {
			c.Observe(pl, in.Payload)
		}
		if pl.IsMapped() {
			c.prepare(pl)
		}
		if c.countsStore(&in.Message) && pl.Refusal == nil {
			c.metering.Review(c.demand(pl, &in.Message))
		}
		pl, receipt, err = c.routeInOrder(pl, in)
	}
	return receipt, err
}

// awaitBarriers keeps the client's next message from overtaking those that are on their way back from a remote.
func (c *Client) awaitBarriers(pl *routing.Plan) {
	barriers := c.TakeBarriers(pl)
	c.Flush()
	for _, drained := range barriers {
		select {
		case <-drained:
		case <-c.broker.workers.Done():
		}
	}
}

// routeInOrder routes a message so that it cannot cross with those of a connection that takes the session
// over, nor a retained or held one with a subscription. If the plan has meanwhile lost its learned bind
// or gained a barrier, it does nothing, and returns the plan to try again with.
func (c *Client) routeInOrder(pl *routing.Plan, in *message.Publish) (again *routing.Plan, _ Receipt, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// What a client sent at QoS 0 before it reconnected is still delivered.
	if in.QoS > message.AtMostOnce || in.Retain || c.hasLostRights() {
		if repeat, err := c.isRepeat(in); repeat || err != nil {
			return nil, Receipt{Ticket: c.broker.store.Latest()}, err
		}
	}
	if pl = c.Renew(pl); in.Retain || pl.MayHold {
		c.broker.retainMu.Lock()
		defer c.broker.retainMu.Unlock()
		pl = c.Renew(pl)
	}
	if pl.NeedsMessage() || pl.Barriers != nil {
		return pl, Receipt{}, nil
	}
	return nil, c.route(pl, in), nil
}

// isRepeat reports whether a QoS 2 publish has been taken before [MQTT-4.3.3-10]. c.mu is held.
func (c *Client) isRepeat(in *message.Publish) (bool, error) {
	if c.IsEvicted() {
		return false, registry.ErrEvicted
	}
	if in.QoS != message.ExactlyOnce {
		return false, nil
	}
	taken, count := c.Session.AwaitingPubrel(in.PacketID)
	if !taken && count >= c.maxUnreleased {
		return false, message.Refuse(message.ReceiveMaximumExceeded, "more than %d QoS 2 messages await PUBREL", count)
	}
	return taken, nil
}

// route admits a message or refuses it. The edge holds the PUBACK or PUBREC until the receipt's ticket is committed.
func (c *Client) route(pl *routing.Plan, in *message.Publish) Receipt {
	refusal := pl.Refusal
	if pl.IsMapped() {
		refusal = c.refusal(pl)
	}
	if refusal == nil {
		refusal = checkResponse(in)
	}
	if refusal != nil {
		return c.refuse(pl, in, refusal, dropFor(refusal))
	}
	if pl.Gate != nil && !pl.Gate.Admits(&in.Message) {
		return c.acceptUnrouted(in)
	}
	if c.direct.IsService() && len(in.Properties) > 0 {
		pl = c.broker.Direct.Remainder(&c.direct, pl, &in.Message)
	}
	var alongside func() storage.Ticket
	if in.QoS > message.AtMostOnce {
		if err := c.checkSpace(pl, &in.Message); err != nil {
			return c.refuse(pl, in, message.Refuse(message.QuotaExceeded, "%s", err), message.DropStoreFull)
		}
		if in.QoS == message.ExactlyOnce {
			alongside = func() storage.Ticket { return c.Session.SavePacketID(in.PacketID) }
		}
	}
	if c.countsStore(&in.Message) {
		if refusal := c.metering.Take(c.demand(pl, &in.Message)); refusal != nil {
			return c.refuse(pl, in, refusal, message.DropOverQuota)
		}
	}
	if !c.send(pl, &in.Message, alongside) {
		return Receipt{Ticket: c.Message.Ticket, Code: message.NoMatchingSubscribers}
	}
	return Receipt{Ticket: c.Message.Ticket}
}

// send stores and delivers a message by a plan, and reports whether it reached anyone or was kept. Every
// message passes here. All that it stores is in one commit, with the write that alongside makes unless it is
// nil. If the message is retained or may be held, the caller has retainMu and has renewed the plan since.
func (p *publisher) send(pl *routing.Plan, m *message.Message, alongside func() storage.Ticket) (kept bool) {
	b, pub := p.broker, &p.Message.Publication
	var prepared *routing.Prepared
	if pl.IsMapped() {
		prepared = p.Prepare(pl, nil)
	}
	var birth *sparkplug.Birth
	if pl.Births != nil && len(m.Payload) > 0 { // an empty message only clears a retained value
		birth = sparkplug.ReadBirth(m.Payload)
	}
	pub.Begin(pl.Names, m)
	p.current, pub.Sampler = published{plan: pl, message: m}, p
	p.Count(pl, 1)
	p.NoteOldNames(pl)
	m.Retain = m.Retain && !pl.NeverRetains
	retains := m.Retain && len(pl.Topics) > 0
	stores := m.QoS > message.AtMostOnce || m.Retain || pl.MayHold || alongside != nil || birth != nil
	if stores {
		b.store.BeginAtomic()
	}
	if birth != nil {
		pub.AckAfter(b.births.Note(pl.Births, birth))
	}
	if retains {
		b.retained.Set(pl.Topics, p.Who, pub)
	}
	// A retained value joins the held messages too, or their subscriber would end on an older one.
	got := delivery.Accepted
	if !pl.MayHold && !retains || !b.held.Add(pl, p.Who, pub) {
		if prepared == nil {
			got = pl.Own.Deliver(&p.Message) // which saves the usual message a call
		} else {
			got = pl.DeliverOwn(&p.Message)
		}
	}
	if len(pl.Topics) > 1 {
		got = max(got, pl.DeliverOthers(&p.Message))
	}
	if pl.Recorded != nil {
		got = max(got, pl.Record(&p.Message, b.store))
	}
	if prepared != nil {
		got = max(got, p.republish(prepared, m.Retain))
	}
	if alongside != nil {
		pub.AckAfter(alongside())
	}
	if stores {
		b.store.EndAtomic()
	}

	p.current, pub.Sampler = published{}, nil

	if kept = got == delivery.Accepted || retains; pl.Filtered || !kept && got == delivery.NoReceiver && !p.IsBroker() && !pl.Partial {
		p.drop(pl, m, p.WhyUnreached(pl))
	}
	return kept
}
