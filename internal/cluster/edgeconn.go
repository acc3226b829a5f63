package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// willGrace is how long after losing sight of a connection a leader publishes its will.
const willGrace = 3 * time.Second

// An edgeConn is one client connection at a node's edge. It keeps what is needed to go on under another
// broker: the subscriptions, and the packets that have not been answered.
type edgeConn struct {
	edge  *Edge
	id    uint64
	link  broker.Link
	hello broker.ConnectRequest

	// The connection's goroutine owns these.
	out       session.Flusher
	scratch   []byte
	ahead     int     // messages since it last waited for the broker
	unflushed *uplink // has frames that have not been flushed

	lastName string // the topic of the last delivery; only the uplink's reader uses it

	mu            sync.Mutex
	changed       sync.Cond // signalled when a request is done, or closeReason, up or gone is changed
	up            *uplink
	welcome       *broker.ConnAck // nil until the broker has accepted the CONNECT
	subscriptions map[string]message.Subscription
	requests      []*pendingRequest
	requestBytes  int  // the size of requests, with their overhead
	unanswered    int  // the size of the publishes at QoS 0 that no request counts yet
	blocking      int  // how many of the requests may block at the broker
	stride        int  // as in broker.Pacer
	openQoS2      int  // QoS 2 publishes whose exchange is open
	registered    bool // for direct delivery, which a broker keeps only in memory
	closeReason   *message.Refusal
	closing       bool
	refused       bool
	willMayBeOut  bool // its CONNECT has a will, and has waited for willGrace
	moving        bool // a drain has asked the broker to suspend its session
	gone          bool // closed, and no broker needs to be told
	deliveryState
}

var _ broker.ClientHandle = (*edgeConn)(nil)

func (ec *edgeConn) connect(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { ec.abortConnect(errNoLeader) })()
	if ec.hello.Will != nil {
		defer time.AfterFunc(willGrace, func() {
			ec.mu.Lock()
			defer ec.mu.Unlock()
			ec.willMayBeOut = true
		}).Stop()
	}
	var a connAckFrame
	err := ec.sendAndWait(&pendingRequest{op: opConnect, body: toJSON(connectFrame{Hello: ec.hello}), onAnswer: func(answer []byte) error {
		err := json.Unmarshal(answer, &a)
		if ec.refused = a.Refusal != nil; err == nil && !ec.refused {
			ec.welcome = &a.Welcome
			for _, sub := range a.Subscriptions {
				ec.subscriptions[sub.String()] = sub
			}
		}
		return err
	}})
	switch {
	case err != nil:
		return err
	case a.Confirmation != nil:
		return a.Confirmation
	case a.Refusal != nil:
		return a.Refusal
	}
	return nil
}

// abortConnect stops waiting for the answer to CONNECT. The handshake then tells the client why.
func (ec *edgeConn) abortConnect(why *message.Refusal) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.welcome == nil {
		ec.disconnectLocked(why)
	}
}

// SetOperator implements broker.ClientHandle. The leader learns of a login only by a CONNECT, so a change needs a new one.
func (ec *edgeConn) SetOperator(operator bool) {
	if operator != ec.hello.Login.Operator {
		ec.Disconnect(message.Refuse(message.NotAuthorized, "the login is no longer valid"))
	}
}

// Disconnect implements broker.ClientHandle.
func (ec *edgeConn) Disconnect(why *message.Refusal) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	ec.disconnectLocked(why)
}

// abandon closes the connection for good. A disconnect that the client has sent still goes to the next leader.
func (ec *edgeConn) abandon(why *message.Refusal) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	ec.gone = ec.gone || !ec.closing
	ec.disconnectLocked(why)
}

// moveAway closes the connection once the broker has suspended its session, so that the will waits for the client to
// connect elsewhere. It reports false if the connection is not established, or is ending already.
func (ec *edgeConn) moveAway() bool {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.up == nil || ec.welcome == nil || ec.moving || ec.closing || ec.closeReason != nil {
		return false
	}
	ec.moving, ec.requests = true, append(ec.requests, &pendingRequest{op: opMove, sent: true, onAnswer: func([]byte) error {
		ec.disconnectLocked(errDraining)
		return nil
	}})
	ec.up.put(opMove, ec.id, nil)
	ec.up.flush()
	return true
}

func (ec *edgeConn) disconnectLocked(why *message.Refusal) {
	if ec.closeReason == nil {
		if ec.closeReason = why; ec.welcome != nil {
			ec.link.Close(why)
		}
		ec.changed.Broadcast()
	}
}

// ConnAck implements broker.ClientHandle.
func (ec *edgeConn) ConnAck() broker.ConnAck { return *ec.welcome }

// Out implements broker.ClientHandle.
func (ec *edgeConn) Out() *session.Flusher { return &ec.out }

// Flush implements broker.ClientHandle.
func (ec *edgeConn) Flush() {
	if ec.out.Flush(); ec.unflushed != nil {
		ec.unflushed.flush()
		ec.unflushed = nil
	}
}

// Publish implements broker.ClientHandle.
func (ec *edgeConn) Publish(p *message.Publish) (broker.Receipt, error) {
	ec.scratch = appendPublish(ec.scratch[:0], p)
	body, blocking := ec.scratch, mayBlock(opPublish, p)
	if cap(ec.scratch) > 4<<10 {
		ec.scratch = nil
	}
	ec.mu.Lock()
	up, awaits := ec.up, p.AwaitCode
	if ec.ahead++; ec.stride > 0 && ec.ahead >= ec.stride {
		ec.ahead, awaits = 0, true
	}
	switch {
	case ec.closeReason != nil:
		defer ec.mu.Unlock()
		return broker.Receipt{}, ec.closeReason
	case p.QoS == message.AtMostOnce && !blocking && !awaits && ec.blocking == 0 && up != nil && ec.unanswered+len(body) < unansweredBytes:
		ec.unanswered += len(body)
		up.put(opPublishNoAck, ec.id, body)
		ec.mu.Unlock()
		ec.unflushed = up
		up.awaitRoom()
		return broker.Receipt{}, nil
	}
	// Answers bound how much waits at the broker, so even QoS 0 gets some.
	req := &pendingRequest{op: opPublish, body: bytes.Clone(body), kind: answerKind(p.QoS), packetID: p.PacketID, blocking: blocking}
	if req.command = blocking && virtualtopic.IsControl(string(p.Name)); p.QoS == message.ExactlyOnce {
		ec.openQoS2++
	}
	ec.registered = ec.registered || req.command && string(p.Name) == virtualtopic.Control+"/"+route.RegisterCommand
	ec.send(req)
	// After a command, the client's next packet must see its effect.
	err := ec.await(func() bool { return ec.requestBytes < maxRequestBytes && (req.done || !req.command && !awaits) })
	receipt := broker.Receipt{Code: req.receipt.Code, Cause: req.receipt.Cause, Mode: broker.AckLater}
	if req.done && !req.answered {
		receipt.Code, receipt.Cause = errNoLeader.Code, errNoLeader.Cause
	}
	if ec.mu.Unlock(); up != nil {
		up.awaitRoom()
	}
	return receipt, err
}

func (ec *edgeConn) pace(pause time.Duration, stride int) {
	ec.link.Pace(pause, stride)
	ec.mu.Lock()
	defer ec.mu.Unlock()
	ec.stride = stride
}

// Released implements broker.ClientHandle.
func (ec *edgeConn) Released(packetID uint16) (broker.Receipt, error) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.closeReason != nil {
		return broker.Receipt{}, ec.closeReason
	}
	ec.send(&pendingRequest{op: opPubrelIn, body: appendNumbers(nil, uint64(packetID)), kind: wire.Pubcomp, packetID: packetID})
	return broker.Receipt{Mode: broker.AckLater}, ec.await(func() bool { return ec.requestBytes < maxRequestBytes })
}

// midExchange reports whether a QoS 2 exchange is open, in either direction.
func (ec *edgeConn) midExchange() bool {
	return ec.openQoS2 > 0 || len(ec.awaitingPubrel) > 0 || slices.ContainsFunc(ec.requests, func(req *pendingRequest) bool { return req.op == opPubrelIn })
}

// Subscribe implements broker.ClientHandle.
func (ec *edgeConn) Subscribe(wanted []message.Subscription, properties []message.UserProperty, answer func(broker.SubAck)) error {
	return ec.sendAndWait(&pendingRequest{op: opSubscribe, body: toJSON(subscribeFrame{Wanted: wanted, Properties: properties}), onAnswer: func(body []byte) error {
		var grant broker.SubAck
		if err := json.Unmarshal(body, &grant); err != nil || len(grant.Codes) != len(wanted) {
			return errFrame
		}
		for i, want := range wanted {
			if sub, _ := want.Parse(); !grant.Codes[i].Failed() { // the broker has accepted both
				sub.Settings, _ = message.ReadSettings(properties)
				ec.subscriptions[sub.String()] = sub
			}
		}
		grant.Ticket = 0
		answer(grant)
		return nil
	}})
}

// Unsubscribe implements broker.ClientHandle.
func (ec *edgeConn) Unsubscribe(filters []string) (grant broker.SubAck, err error) {
	err = ec.sendAndWait(&pendingRequest{op: opUnsubscribe, body: toJSON(subscribeFrame{Filters: filters}), onAnswer: func(body []byte) error {
		for _, filter := range filters {
			delete(ec.subscriptions, filter)
		}
		return json.Unmarshal(body, &grant)
	}})
	grant.Ticket = 0
	return grant, err
}

// Close implements broker.ClientHandle. The edge keeps the connection's state until a broker has stored the disconnect.
func (ec *edgeConn) Close(goodbye broker.Disconnect) {
	ec.mu.Lock()
	ec.closing, ec.waiting = true, nil
	// A connection that was never accepted has nothing to undo, unless a broker has a remoteClient for it now.
	forget := ec.gone || ec.welcome == nil && (ec.up == nil || len(ec.requests) == 0 && !ec.refused)
	if ec.gone = forget; !forget {
		ec.send(&pendingRequest{op: opClose, body: toJSON(goodbye)})
	}
	ec.mu.Unlock()
	if ec.Flush(); forget {
		ec.edge.forget(ec)
	} else if goodbye.DiscardWill && ec.hello.Will != nil {
		ec.awaitCloseStored()
	}
}

// awaitCloseStored keeps the socket open until the leader has discarded the will, or is out of reach. Otherwise the client
// could connect through another node, and its takeover would publish the will before the DISCONNECT arrived.
func (ec *edgeConn) awaitCloseStored() {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	for ec.welcome != nil && ec.up != nil && !ec.gone {
		ec.changed.Wait()
	}
}

// closeStored is called when the broker has stored the disconnect.
func (ec *edgeConn) closeStored() {
	ec.edge.forget(ec)
	ec.mu.Lock()
	defer ec.mu.Unlock()
	ec.gone = true
	ec.changed.Broadcast()
}

// uplinkLost detaches the connection from an uplink that has ended.
func (ec *edgeConn) uplinkLost(up *uplink) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.up == up {
		ec.up, ec.delivering, ec.credit = nil, false, 0
		ec.changed.Broadcast()
		// The next broker sends again what has a packet ID.
		ec.waiting = slices.DeleteFunc(ec.waiting, func(w waitingDelivery) bool { return w.QoS > message.AtMostOnce })
		for i := range ec.waiting {
			ec.waiting[i].cost = 0
		}
	}
}

var (
	errCommandInDoubt = message.Refuse(message.ServerUnavailable, "the cluster's leader changed during a command, which may or may not have taken effect")
	errRegisterAgain  = message.Refuse(message.ServerUnavailable, "the cluster's leader has changed, so register again")
)

// rejoin does on a new uplink what a client does when it reconnects.
func (ec *edgeConn) rejoin(up *uplink) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.moving { // the next broker finds its session suspended
		ec.disconnectLocked(errDraining)
	}
	if ec.welcome == nil && ec.willMayBeOut && len(ec.requests) > 0 && ec.requests[0].sent {
		ec.disconnectLocked(errNoLeader) // a connection must not begin after its will was published
	}
	if ec.moving || ec.welcome == nil && (ec.closing || ec.closeReason != nil || ec.refused) {
		if ec.gone = true; ec.closing {
			ec.edge.forget(ec)
		}
	}
	if ec.gone {
		return
	}
	switch {
	case slices.ContainsFunc(ec.requests, func(req *pendingRequest) bool { return req.command && req.sent }):
		ec.disconnectLocked(errCommandInDoubt)
	case ec.registered && ec.welcome != nil:
		ec.disconnectLocked(errRegisterAgain)
	}
	ec.up = up
	if ec.welcome != nil {
		past := broker.ConnectionState{Subscriptions: slices.Collect(maps.Values(ec.subscriptions)), MidExchange: ec.midExchange()}
		up.put(opRejoin, ec.id, toJSON(connectFrame{ec.hello, past}))
	}
	ec.requests = slices.DeleteFunc(ec.requests, func(req *pendingRequest) bool {
		// QoS 0 that was sent may have arrived, so it is not sent again. A closed connection needs no more answers.
		drop := req.op == opPublish && req.kind == 0 && req.sent || ec.closeReason != nil && req.op != opClose
		if drop {
			ec.finish(req)
		} else {
			if req.command {
				ec.startIfAcked() // a reply at QoS 0 would otherwise be dropped
			}
			req.sent, req.resent = true, req.sent
			up.put(req.op, ec.id, req.body)
		}
		return drop
	})
	ec.startIfAcked()
}
