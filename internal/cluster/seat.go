package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

const (
	// seatCredit is how much of one client's queued messages may be on their way to its node.
	seatCredit = 256 << 10
	// maxUnwritten is where QoS 0 is dropped for a node that is behind.
	maxUnwritten = 64 << 20
)

// A seat stands for one connection of a node, and is its session's Link.
//
// It has no goroutine. The line's reader does what is quick. What may block goes to a worker,
// and then so does all that follows it, until the worker has caught up.
type seat struct {
	host    *host
	id      uint64
	touched bool // the reader's

	// Whoever is at work owns these.
	version   wire.Version
	maxPacket int
	failed    bool // the connection has been told to end, so the rest of its packets count for nothing

	client  atomic.Pointer[broker.Client]
	owed    atomic.Int64 // bytes of opSend that the node has not credited
	paused  atomic.Int32 // how many SUBACKs queued messages must wait for
	waiting atomic.Bool  // the session is to be resumed
	starved bool         // the line's lock guards it

	busy atomic.Bool
	mu   sync.Mutex
	mail []letter
}

type letter struct {
	op   op
	body []byte
}

var _ session.Link = (*seat)(nil)

// mayBlock is true of a publish under $, which can be a command or need a learned bind.
func mayBlock(o op, p *message.Publish) bool {
	return o == opConnect || o == opSubscribe || o == opUnsubscribe || o == opClose || o == opSuspend ||
		o == opPublish && bytes.HasPrefix(p.Name, []byte("$"))
}

// take is called by the reader.
func (s *seat) take(o op, body []byte) error {
	h, r := s.host, reader{data: body}
	switch o {
	case opCredit:
		s.owed.Add(-int64(r.number()))
		s.resume()
		return r.err
	case opPublish, opCast:
		if r.publish(&h.publish); r.err != nil {
			return r.err
		}
	}
	if slow := mayBlock(o, &h.publish); slow || s.busy.Load() {
		s.flushUnlessBusy()
		s.mu.Lock()
		queued := slow || s.busy.Load()
		if queued {
			if s.mail = append(s.mail, letter{o, bytes.Clone(body)}); !s.busy.Swap(true) {
				h.workers.Go(s.work)
			}
		}
		s.mu.Unlock()
		if queued {
			return nil
		}
	}
	if !s.touched {
		s.touched, h.touched = true, append(h.touched, s)
	}
	return s.do(o, body, &h.publish)
}

func (s *seat) work() {
	var p message.Publish
	for {
		s.mu.Lock()
		mail := s.mail
		s.mail = nil
		s.busy.Store(len(mail) > 0)
		if s.mu.Unlock(); len(mail) == 0 {
			return
		}
		for _, l := range mail {
			if l.op == opPublish || l.op == opCast {
				(&reader{data: l.body}).publish(&p)
			}
			if err := s.do(l.op, l.body, &p); err != nil {
				s.host.log.Error("cannot read another node's frame", "error", err)
				s.host.close()
			}
		}
		s.flushClient()
		s.host.flush()
	}
}

func (s *seat) flushUnlessBusy() {
	if !s.busy.Load() { // only the reader, who is the caller, sets it
		s.flushClient()
	}
}

func (s *seat) flushClient() {
	if c := s.client.Load(); c != nil {
		c.Flush()
	}
}

func (s *seat) answer(ticket storage.Ticket, body []byte) {
	s.host.after(heldFrame{ticket: ticket, op: opAnswer, id: s.id, body: body})
}

func (s *seat) do(o op, body []byte, p *message.Publish) error {
	c, r := s.client.Load(), reader{data: body}
	switch {
	case o == opConnect || o == opRejoin:
		return s.arrive(o, body)
	case o == opClose || o == opSuspend:
		return s.leave(c, o, body)
	case s.failed:
	case o == opCast:
		if _, err := c.Publish(p); err != nil {
			s.fail(err)
		}
	case o == opPublish:
		receipt, err := c.Publish(p)
		if p.QoS > message.AtMostOnce && receipt.Ticket == 0 && !receipt.Code.Failed() {
			// Even with nothing to store, only a majority can say that this is still the leader.
			receipt.Ticket = s.host.core.store.Barrier()
		}
		s.receipt(receipt, err)
	case o == opReleased:
		s.receipt(c.Released(uint16(r.number())))
	case o == opAcknowledged:
		c.Acknowledged(uint16(r.number()))
	case o == opReceived:
		c.Received(uint16(r.number()))
	case o == opStart:
		c.Start()
	case o == opDropped:
		count := int(r.number())
		c.RecordDrop(message.DropSlowConsumer, string(r.bytes()), count)
	case o == opSubscribe || o == opUnsubscribe:
		return s.subscribe(c, o, body)
	default:
		return errFrame
	}
	return r.err
}

// success is the body of most answers.
var success = encodeReceipt(broker.Receipt{})

func (s *seat) receipt(r broker.Receipt, err error) {
	switch {
	case err != nil:
		s.fail(err)
	case r.Code == message.Success:
		s.answer(r.Ticket, success)
	default:
		s.answer(r.Ticket, encodeReceipt(r))
	}
}

func (s *seat) fail(err error) {
	s.failed = true
	s.Close(message.AsRefusal(err, message.Unspecified))
}

func (s *seat) arrive(o op, body []byte) error {
	var a arrival
	if err := json.Unmarshal(body, &a); err != nil || a.Hello.Guest == nil {
		s.failed = true
		return errFrame
	}
	b := s.host.core.Broker
	s.version, s.maxPacket = a.Hello.Version, a.Hello.MaxPacket
	if o == opRejoin {
		c, err := b.Rejoin(a.Hello, a.Past, s)
		if s.client.Store(c); err != nil {
			s.fail(err)
		}
		return nil
	}
	c, err := b.Connect(context.Background(), a.Hello, s)
	if s.client.Store(c); err != nil {
		s.failed = true
		s.answer(0, toJSON(admission{Refusal: message.AsRefusal(err, message.Unspecified)}))
		return nil
	}
	s.answer(0, toJSON(admission{Welcome: c.Welcome(), Subscriptions: c.Subscriptions()}))
	return nil
}

func (s *seat) leave(c *broker.Client, o op, body []byte) (err error) {
	var goodbye broker.Goodbye
	if o == opClose {
		err = json.Unmarshal(body, &goodbye)
	}
	switch s.failed = true; {
	case c == nil:
	case o == opSuspend:
		c.Suspend(s.host.heard)
	default:
		c.Close(goodbye)
	}
	// The node keeps the goodbye until it is stored, so that no later leader publishes a will that it discards.
	s.host.after(heldFrame{ticket: s.host.core.store.Latest(), op: opClosed, id: s.id})
	return err
}

func (s *seat) subscribe(c *broker.Client, o op, body []byte) (err error) {
	var asked subscribing
	if err := json.Unmarshal(body, &asked); err != nil {
		return err
	}
	answer := func(grant broker.Grant) {
		s.paused.Add(1)
		s.host.after(heldFrame{grant.Ticket, opAnswer, s.id, toJSON(grant), func() {
			s.paused.Add(-1)
			s.resume()
		}})
	}
	if o == opSubscribe {
		err = c.Subscribe(asked.Wanted, asked.Properties, answer)
	} else {
		var grant broker.Grant
		if grant, err = c.Unsubscribe(asked.Filters); err == nil {
			answer(grant)
		}
	}
	if err != nil {
		s.fail(err)
	}
	return nil
}

func (s *seat) resume() {
	if c := s.client.Load(); c != nil && s.waiting.Swap(false) {
		c.Resume()
	}
}

// fits reports whether the client takes a packet of this size.
func (s *seat) fits(e *message.Envelope, m *message.Message) bool {
	const mostAdded = 32 // by the header, the lengths and the expiry
	if len(e.Name)+m.Size()+5*len(e.SubscriptionIDs)+mostAdded <= s.maxPacket {
		return true
	}
	_, fits := wire.AppendPublish(nil, wire.Header{Version: s.version, PacketID: 1}, e, m, s.maxPacket)
	return fits
}

// Push implements session.Link.
func (s *seat) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	switch {
	case s.host.unwritten.Load() > maxUnwritten:
		return session.Busy
	case !s.fits(e, m):
		return session.TooLarge
	}
	s.host.deliver(opPush, s.id, e, m, 0, false)
	s.owe(out)
	return session.Sent
}

// Send implements session.Link.
func (s *seat) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *session.Flusher) session.Outcome {
	blocked := func() bool { return s.paused.Load() > 0 || s.owed.Load() >= seatCredit || s.host.starve(s) }
	if blocked() {
		// Whoever lifts the block then looks at waiting.
		if s.waiting.Store(true); blocked() {
			return session.Busy
		}
	}
	if !s.fits(e, m) {
		return session.TooLarge
	}
	s.owed.Add(int64(cost(e, m)))
	s.host.deliver(opSend, s.id, e, m, packetID, dup)
	s.owe(out)
	return session.Sent
}

// Release implements session.Link.
func (s *seat) Release(packetID uint16, after storage.Ticket, out *session.Flusher) {
	s.host.after(heldFrame{ticket: after, op: opRelease, id: s.id, body: appendNumbers(nil, uint64(packetID))})
	s.owe(out)
}

// owe has out flush the line, unless another Flusher will.
func (s *seat) owe(out *session.Flusher) {
	if h := s.host; !h.flushOwed.Load() && !h.flushOwed.Swap(true) {
		out.Add(s)
	}
}

// Flush implements session.Link.
func (s *seat) Flush() {
	s.host.flushOwed.Store(false)
	s.host.flush()
}

// Close implements session.Link. A broker that stops ends no connection: its node will rejoin it to the next.
func (s *seat) Close(why *message.Refusal) {
	if why.Code != message.ServerShuttingDown {
		s.host.after(heldFrame{op: opKick, id: s.id, body: toJSON(why)})
		s.host.flush()
	}
}
