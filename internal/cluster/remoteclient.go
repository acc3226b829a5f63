package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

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
// It has a goroutine, its worker, only while it must wait: see mailbox.go.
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

	mailbox mailbox
}

var _ session.Link = (*remoteClient)(nil)

// mayBlock reports whether handling a frame may block. That includes a publish under $, which can be a command
// or need a learned bind.
func mayBlock(o op, p *message.Publish) bool {
	return o == opConnect || o == opSubscribe || o == opUnsubscribe || o == opClose || o == opSuspend || o == opMove ||
		o == opPublish && bytes.HasPrefix(p.Name, []byte("$"))
}

// receive handles a frame, or queues it for the worker. The mux's reader calls it.
func (rc *remoteClient) receive(fr *frameReader, o op, body []byte) error {
	ns, r := rc.server, reader{data: body}
	switch o {
	case opCredit:
		rc.uncredited.Add(-int64(r.number()))
		rc.resume()
		return r.err
	case opDropped:
		count, name, reason := int(r.number()), string(r.bytes()), message.DropSlowConsumer
		if len(r.data) > 0 {
			reason = min(message.Drop(r.number()), message.DropReasons-1)
		}
		if c := rc.client.Load(); c != nil {
			c.RecordDrop(reason, name, count)
		}
		return r.err
	case opPublish, opPublishNoAck:
		if r.publish(&fr.publish); r.err != nil {
			return r.err
		}
	}
	if blocking := mayBlock(o, &fr.publish); (blocking || rc.mailbox.busy.Load()) && rc.enqueue(o, body, blocking) {
		return nil
	}
	if !rc.unflushed {
		rc.unflushed, ns.unflushed = true, append(ns.unflushed, rc)
	}
	return fr.handle(rc, o, body)
}

// enqueue leaves a frame to the worker, and reports whether it has. Only one that needs a worker starts one.
func (rc *remoteClient) enqueue(o op, body []byte, needsWorker bool) bool {
	kept, start := rc.mailbox.add(o, body, needsWorker)
	if start {
		rc.server.workers.Go(rc.work)
	}
	return kept
}

func (rc *remoteClient) work() {
	var p message.Publish
	handle := func(o op, _ uint64, body []byte) error {
		if o == opPublish || o == opPublishNoAck {
			(&reader{data: body}).publish(&p)
		}
		rc.check(rc.handle(o, body, &p))
		return nil
	}
	for {
		rc.flushClient()
		rc.server.flush()
		frames := rc.mailbox.take()
		if len(frames) == 0 {
			return
		}
		_, _ = eachFrame(&frames, handle) // the mailbox has only whole ones
	}
}

// check ends the stream if the worker could not read a frame.
func (rc *remoteClient) check(err error) {
	if err != nil {
		rc.server.local.log.Error("cannot read another node's frame", "error", err)
		rc.server.close()
	}
}

func (rc *remoteClient) flushUnlessBusy() {
	if !rc.mailbox.busy.Load() { // only the reader sets busy, and the reader is the caller
		rc.flushClient()
	}
}

func (rc *remoteClient) flushClient() {
	if c := rc.client.Load(); c != nil {
		c.Flush()
	}
}

func (rc *remoteClient) answer(ticket storage.Ticket, body []byte) {
	rc.server.sendAfterCommit(delayedFrame{ticket: ticket, op: opAnswer, id: rc.id, body: body})
}

func (rc *remoteClient) handle(o op, body []byte, p *message.Publish) error {
	c, r := rc.client.Load(), reader{data: body}
	switch {
	case o == opConnect || o == opRejoin:
		return rc.connect(o, body)
	case o == opClose || o == opSuspend:
		return rc.disconnect(c, o, body)
	case rc.failed:
	case o == opMove:
		rc.failed = true
		rc.client.Swap(nil).Suspend(time.Now())
		rc.answer(0, success)
	case o == opPublishNoAck:
		if _, err := c.Publish(p); err != nil {
			rc.fail(err)
		}
	case o == opPublish:
		receipt, err := c.Publish(p)
		if p.QoS > message.AtMostOnce && receipt.Ticket == 0 && !receipt.Code.Failed() {
			// Even with nothing to store, only a majority can say that this is still the leader.
			receipt.Ticket = rc.server.local.store.Barrier()
		}
		rc.receipt(receipt, err)
	case o == opPubrelIn:
		rc.receipt(c.Released(uint16(r.number())))
	case o == opAck:
		c.Acknowledged(uint16(r.number()))
	case o == opPubrec:
		c.Received(uint16(r.number()))
	case o == opStart:
		c.Start()
	case o == opSubscribe || o == opUnsubscribe:
		return rc.subscribe(c, o, body)
	default:
		return errFrame
	}
	return r.err
}

// success is the body of most answers.
var success = encodeReceipt(broker.Receipt{})

func (rc *remoteClient) receipt(r broker.Receipt, err error) {
	switch {
	case err != nil:
		rc.fail(err)
	case r.Code == message.Success:
		rc.answer(r.Ticket, success)
	default:
		rc.answer(r.Ticket, encodeReceipt(r))
	}
}

func (rc *remoteClient) fail(err error) {
	rc.failed = true
	rc.Close(message.AsRefusal(err, message.Unspecified))
}

func (rc *remoteClient) connect(o op, body []byte) error {
	var a connectFrame
	if err := json.Unmarshal(body, &a); err != nil || a.Hello.Login.Connection == "" {
		rc.failed = true
		return errFrame
	}
	b := rc.server.local.Broker
	rc.version, rc.maxPacket = a.Hello.Version, a.Hello.MaxPacket
	if o == opRejoin {
		c, err := b.Rejoin(a.Hello, a.Past, rc)
		if rc.client.Store(c); err != nil {
			rc.fail(err)
		}
		return nil
	}
	c, err := b.Connect(a.Hello, rc)
	if rc.client.Store(c); err != nil {
		rc.failed = true
		confirmation, _ := errors.AsType[*broker.Confirmation](err)
		rc.answer(0, toJSON(connAckFrame{Refusal: message.AsRefusal(err, message.Unspecified), Confirmation: confirmation}))
		return nil
	}
	rc.answer(0, toJSON(connAckFrame{Welcome: c.ConnAck(), Subscriptions: c.Subscriptions()}))
	return nil
}

func (rc *remoteClient) disconnect(c *broker.Client, o op, body []byte) (err error) {
	var goodbye broker.Disconnect
	if o == opClose {
		err = json.Unmarshal(body, &goodbye)
	}
	switch rc.failed = true; {
	case c == nil:
	case o == opSuspend:
		c.Suspend(rc.server.heard)
	default:
		c.Close(goodbye)
	}
	// The node keeps the disconnect until it is stored, so that no later leader publishes a will that the
	// client discarded.
	rc.server.sendAfterCommit(delayedFrame{ticket: rc.server.local.store.Latest(), op: opClosed, id: rc.id})
	return err
}

func (rc *remoteClient) subscribe(c *broker.Client, o op, body []byte) (err error) {
	var request subscribeFrame
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	answer := func(grant broker.SubAck) {
		rc.paused.Add(1)
		rc.server.sendAfterCommit(delayedFrame{grant.Ticket, opAnswer, rc.id, toJSON(grant), func() {
			rc.paused.Add(-1)
			rc.resume()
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
		rc.fail(err)
	}
	return nil
}

func (rc *remoteClient) resume() {
	if c := rc.client.Load(); c != nil && rc.waiting.Swap(false) {
		c.Resume()
	}
}

// fits reports whether the client takes a packet of this size.
func (rc *remoteClient) fits(e *message.Envelope, m *message.Message) bool {
	const mostAdded = 32 // by the header, the lengths and the expiry
	if len(e.Name)+m.Size()+5*len(e.SubscriptionIDs)+mostAdded <= rc.maxPacket {
		return true
	}
	_, fits := wire.AppendPublish(nil, wire.Header{Version: rc.version, PacketID: 1}, e, m, rc.maxPacket)
	return fits
}

// Push implements session.Link.
func (rc *remoteClient) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	switch {
	case rc.server.unwritten.Load() > maxUnwritten:
		return session.Busy
	case !rc.fits(e, m):
		return session.TooLarge
	}
	rc.server.deliver(opPush, rc.id, e, m, 0, false)
	rc.scheduleFlush(out)
	return session.Sent
}

// Send implements session.Link.
func (rc *remoteClient) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *session.Flusher) session.Outcome {
	blocked := func() bool {
		return rc.paused.Load() > 0 || rc.uncredited.Load() >= clientCredit || rc.server.blockIfFull(rc)
	}
	if blocked() {
		// Whoever lifts the block checks waiting afterwards, so testing again after setting it misses no wake-up.
		if rc.waiting.Store(true); blocked() {
			return session.Busy
		}
	}
	if !rc.fits(e, m) {
		return session.TooLarge
	}
	rc.uncredited.Add(int64(cost(e, m)))
	rc.server.deliver(opSend, rc.id, e, m, packetID, dup)
	rc.scheduleFlush(out)
	return session.Sent
}

// Release implements session.Link.
func (rc *remoteClient) Release(packetID uint16, after storage.Ticket, out *session.Flusher) {
	rc.server.sendAfterCommit(delayedFrame{ticket: after, op: opPubrelOut, id: rc.id, body: appendNumbers(nil, uint64(packetID))})
	rc.scheduleFlush(out)
}

// Pace implements broker.Pacer. Its frame goes out ahead of the answer to the message that has caused it.
func (rc *remoteClient) Pace(pause time.Duration, stride int) {
	rc.server.put(opPace, rc.id, appendNumbers(nil, uint64(pause), uint64(stride)))
}

// scheduleFlush makes out flush the mux, unless another Flusher already will.
func (rc *remoteClient) scheduleFlush(out *session.Flusher) {
	if ns := rc.server; !ns.flushScheduled.Load() && !ns.flushScheduled.Swap(true) {
		out.Add(rc)
	}
}

// Flush implements session.Link.
func (rc *remoteClient) Flush() {
	rc.server.flushScheduled.Store(false)
	rc.server.flush()
}

// Close implements session.Link. A broker that is stopping closes no connection, since the node will rejoin it
// to the next leader.
func (rc *remoteClient) Close(why *message.Refusal) {
	if why.Code != message.ServerShuttingDown {
		rc.server.sendAfterCommit(delayedFrame{op: opDisconnect, id: rc.id, body: toJSON(why)})
		rc.server.flush()
	}
}
