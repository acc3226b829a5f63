package cluster

import (
	"bytes"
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
	// clientCredit is how many bytes of one client's queued messages may be on their way to its node.
	clientCredit = 256 << 10
	// maxUnwritten is how many bytes may be unwritten to a node before QoS 0 for its clients is dropped.
	maxUnwritten = 64 << 20
)

// A remoteClient stands for one connection of a node at the broker, and is the Link of its session.
//
// It has no goroutine of its own. The mux's reader handles the frames that are quick. A frame that may block
// goes to a worker goroutine, and so do all later ones until the worker has caught up.
type remoteClient struct {
	server    *nodeServer
	id        uint64
	unflushed bool // only the mux's reader uses it

	// These belong to the worker while there is one, and otherwise to the mux's reader.
	version   wire.Version
	maxPacket int
	failed    bool // the connection has been told to close, so its remaining packets are ignored

	client     atomic.Pointer[broker.Client]
	uncredited atomic.Int64 // bytes of opSend that the node has not credited
	paused     atomic.Int32 // how many SUBACKs must be sent before queued messages are
	waiting    atomic.Bool  // the session is to be resumed
	blocked    bool         // the mux's lock guards it

	busy    atomic.Bool
	mu      sync.Mutex
	backlog []queuedFrame
}

type queuedFrame struct {
	op   op
	body []byte
}

var _ session.Link = (*remoteClient)(nil)

// mayBlock reports whether handling a frame may block. That includes a publish under $, which can be a command
// or need a learned bind.
func mayBlock(o op, p *message.Publish) bool {
	return o == opConnect || o == opSubscribe || o == opUnsubscribe || o == opClose || o == opSuspend ||
		o == opPublish && bytes.HasPrefix(p.Name, []byte("$"))
}

// receive handles a frame, or queues it for the worker. The mux's reader calls it.
func (s *remoteClient) receive(o op, body []byte) error {
	h, r := s.server, reader{data: body}
	switch o {
	case opCredit:
		s.uncredited.Add(-int64(r.number()))
		s.resume()
		return r.err
	case opPublish, opPublishNoAck:
		if r.publish(&h.publish); r.err != nil {
			return r.err
		}
	}
	if blocking := mayBlock(o, &h.publish); blocking || s.busy.Load() {
		s.flushUnlessBusy()
		s.mu.Lock()
		queued := blocking || s.busy.Load()
		if queued {
			if s.backlog = append(s.backlog, queuedFrame{o, bytes.Clone(body)}); !s.busy.Swap(true) {
				h.workers.Go(s.work)
			}
		}
		s.mu.Unlock()
		if queued {
			return nil
		}
	}
	if !s.unflushed {
		s.unflushed, h.unflushed = true, append(h.unflushed, s)
	}
	return s.handle(o, body, &h.publish)
}

func (s *remoteClient) work() {
	var p message.Publish
	for {
		s.mu.Lock()
		backlog := s.backlog
		s.backlog = nil
		s.busy.Store(len(backlog) > 0)
		if s.mu.Unlock(); len(backlog) == 0 {
			return
		}
		for _, mx := range backlog {
			if mx.op == opPublish || mx.op == opPublishNoAck {
				(&reader{data: mx.body}).publish(&p)
			}
			if err := s.handle(mx.op, mx.body, &p); err != nil {
				s.server.log.Error("cannot read another node's frame", "error", err)
				s.server.close()
			}
		}
		s.flushClient()
		s.server.flush()
	}
}

func (s *remoteClient) flushUnlessBusy() {
	if !s.busy.Load() { // only the reader sets busy, and the reader is the caller
		s.flushClient()
	}
}

func (s *remoteClient) flushClient() {
	if c := s.client.Load(); c != nil {
		c.Flush()
	}
}

func (s *remoteClient) answer(ticket storage.Ticket, body []byte) {
	s.server.sendAfterCommit(delayedFrame{ticket: ticket, op: opAnswer, id: s.id, body: body})
}

func (s *remoteClient) handle(o op, body []byte, p *message.Publish) error {
	c, r := s.client.Load(), reader{data: body}
	switch {
	case o == opConnect || o == opRejoin:
		return s.connect(o, body)
	case o == opClose || o == opSuspend:
		return s.disconnect(c, o, body)
	case s.failed:
	case o == opPublishNoAck:
		if _, err := c.Publish(p); err != nil {
			s.fail(err)
		}
	case o == opPublish:
		receipt, err := c.Publish(p)
		if p.QoS > message.AtMostOnce && receipt.Ticket == 0 && !receipt.Code.Failed() {
			// Even with nothing to store, only a majority can say that this is still the leader.
			receipt.Ticket = s.server.local.store.Barrier()
		}
		s.receipt(receipt, err)
	case o == opPubrelIn:
		s.receipt(c.Released(uint16(r.number())))
	case o == opAck:
		c.Acknowledged(uint16(r.number()))
	case o == opPubrec:
		c.Received(uint16(r.number()))
	case o == opStart:
		c.Start()
	case o == opDropped:
		count, name, reason := int(r.number()), string(r.bytes()), message.DropSlowConsumer
		if len(r.data) > 0 {
			reason = min(message.Drop(r.number()), message.DropReasons-1)
		}
		c.RecordDrop(reason, name, count)
	case o == opSubscribe || o == opUnsubscribe:
		return s.subscribe(c, o, body)
	default:
		return errFrame
	}
	return r.err
}

// success is the body of most answers.
var success = encodeReceipt(broker.Receipt{})

func (s *remoteClient) receipt(r broker.Receipt, err error) {
	switch {
	case err != nil:
		s.fail(err)
	case r.Code == message.Success:
		s.answer(r.Ticket, success)
	default:
		s.answer(r.Ticket, encodeReceipt(r))
	}
}

func (s *remoteClient) fail(err error) {
	s.failed = true
	s.Close(message.AsRefusal(err, message.Unspecified))
}

func (s *remoteClient) connect(o op, body []byte) error {
	var a connectFrame
	if err := json.Unmarshal(body, &a); err != nil || a.Hello.Login.Connection == "" {
		s.failed = true
		return errFrame
	}
	b := s.server.local.Broker
	s.version, s.maxPacket = a.Hello.Version, a.Hello.MaxPacket
	if o == opRejoin {
		c, err := b.Rejoin(a.Hello, a.Past, s)
		if s.client.Store(c); err != nil {
			s.fail(err)
		}
		return nil
	}
	c, err := b.Connect(a.Hello, s)
	if s.client.Store(c); err != nil {
		s.failed = true
		s.answer(0, toJSON(connAckFrame{Refusal: message.AsRefusal(err, message.Unspecified)}))
		return nil
	}
	s.answer(0, toJSON(connAckFrame{Welcome: c.ConnAck(), Subscriptions: c.Subscriptions()}))
	return nil
}

func (s *remoteClient) disconnect(c *broker.Client, o op, body []byte) (err error) {
	var goodbye broker.Disconnect
	if o == opClose {
		err = json.Unmarshal(body, &goodbye)
	}
	switch s.failed = true; {
	case c == nil:
	case o == opSuspend:
		c.Suspend(s.server.heard)
	default:
		c.Close(goodbye)
	}
	// The node keeps the disconnect until it is stored, so that no later leader publishes a will that the
	// client discarded.
	s.server.sendAfterCommit(delayedFrame{ticket: s.server.local.store.Latest(), op: opClosed, id: s.id})
	return err
}

func (s *remoteClient) subscribe(c *broker.Client, o op, body []byte) (err error) {
	var request subscribeFrame
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	answer := func(grant broker.SubAck) {
		s.paused.Add(1)
		s.server.sendAfterCommit(delayedFrame{grant.Ticket, opAnswer, s.id, toJSON(grant), func() {
			s.paused.Add(-1)
			s.resume()
		}})
	}
	if o == opSubscribe {
		err = c.Subscribe(request.Wanted, request.Properties, answer)
	} else {
		var grant broker.SubAck
		if grant, err = c.Unsubscribe(request.Filters); err == nil {
			answer(grant)
		}
	}
	if err != nil {
		s.fail(err)
	}
	return nil
}

func (s *remoteClient) resume() {
	if c := s.client.Load(); c != nil && s.waiting.Swap(false) {
		c.Resume()
	}
}

// fits reports whether the client takes a packet of this size.
func (s *remoteClient) fits(e *message.Envelope, m *message.Message) bool {
	const mostAdded = 32 // by the header, the lengths and the expiry
	if len(e.Name)+m.Size()+5*len(e.SubscriptionIDs)+mostAdded <= s.maxPacket {
		return true
	}
	_, fits := wire.AppendPublish(nil, wire.Header{Version: s.version, PacketID: 1}, e, m, s.maxPacket)
	return fits
}

// Push implements session.Link.
func (s *remoteClient) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	switch {
	case s.server.unwritten.Load() > maxUnwritten:
		return session.Busy
	case !s.fits(e, m):
		return session.TooLarge
	}
	s.server.deliver(opPush, s.id, e, m, 0, false)
	s.scheduleFlush(out)
	return session.Sent
}

// Send implements session.Link.
func (s *remoteClient) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *session.Flusher) session.Outcome {
	blocked := func() bool {
		return s.paused.Load() > 0 || s.uncredited.Load() >= clientCredit || s.server.blockIfFull(s)
	}
	if blocked() {
		// Whoever lifts the block checks waiting afterwards, so testing again after setting it misses no wake-up.
		if s.waiting.Store(true); blocked() {
			return session.Busy
		}
	}
	if !s.fits(e, m) {
		return session.TooLarge
	}
	s.uncredited.Add(int64(cost(e, m)))
	s.server.deliver(opSend, s.id, e, m, packetID, dup)
	s.scheduleFlush(out)
	return session.Sent
}

// Release implements session.Link.
func (s *remoteClient) Release(packetID uint16, after storage.Ticket, out *session.Flusher) {
	s.server.sendAfterCommit(delayedFrame{ticket: after, op: opPubrelOut, id: s.id, body: appendNumbers(nil, uint64(packetID))})
	s.scheduleFlush(out)
}

// scheduleFlush makes out flush the mux, unless another Flusher already will.
func (s *remoteClient) scheduleFlush(out *session.Flusher) {
	if h := s.server; !h.flushScheduled.Load() && !h.flushScheduled.Swap(true) {
		out.Add(s)
	}
}

// Flush implements session.Link.
func (s *remoteClient) Flush() {
	s.server.flushScheduled.Store(false)
	s.server.flush()
}

// Close implements session.Link. A broker that is stopping closes no connection, since the node will rejoin it
// to the next leader.
func (s *remoteClient) Close(why *message.Refusal) {
	if why.Code != message.ServerShuttingDown {
		s.server.sendAfterCommit(delayedFrame{op: opDisconnect, id: s.id, body: toJSON(why)})
		s.server.flush()
	}
}
