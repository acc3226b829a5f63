package cluster

import (
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// A connection is not read while its unanswered requests take maxRequestBytes, counting requestOverhead for each.
	maxRequestBytes = 1 << 20
	requestOverhead = 256
	// QoS 0 needs no answer, but a publish asks for one after each unansweredBytes, which counts for those before it.
	unansweredBytes = maxRequestBytes / 4
)

// A pendingRequest is a client's packet that has yet to be sent to the broker, or answered by it.
type pendingRequest struct {
	op   op
	body []byte
	sent bool
	size int // what it adds to requestBytes
	// kind and packetID are those of the acknowledgement, if there is one.
	kind     wire.Kind
	packetID uint16
	blocking bool
	command  bool
	resent   bool // an earlier broker was sent it too
	// onAnswer runs on the uplink's reader, before any delivery that follows the answer.
	onAnswer func(answer []byte) error
	// A request that is abandoned is done, but not answered.
	done, answered bool
	receipt        broker.Receipt
}

// send sends a request, or keeps it for the next broker if there is none now. The caller holds ec.mu.
func (ec *edgeConn) send(req *pendingRequest) {
	req.size, ec.unanswered = requestOverhead+len(req.body)+ec.unanswered, 0
	if ec.requests, ec.requestBytes = append(ec.requests, req), ec.requestBytes+req.size; req.blocking {
		ec.blocking++
	}
	if ec.up != nil {
		req.sent, ec.unflushed = true, ec.up
		ec.up.put(req.op, ec.id, req.body)
	}
}

func (ec *edgeConn) finish(req *pendingRequest) {
	if req.done, ec.requestBytes = true, ec.requestBytes-req.size; req.blocking {
		ec.blocking--
	}
	ec.changed.Broadcast()
}

// await blocks the connection's goroutine until enough returns true or the connection is closed. The caller
// holds ec.mu.
func (ec *edgeConn) await(enough func() bool) error {
	if !enough() && ec.closeReason == nil {
		ec.mu.Unlock()
		ec.Flush()
		ec.mu.Lock()
	}
	for !enough() && ec.closeReason == nil {
		ec.changed.Wait()
	}
	if !enough() {
		return ec.closeReason
	}
	return nil
}

func (ec *edgeConn) sendAndWait(req *pendingRequest) error {
	ec.Flush() // this must come first, since req.onAnswer may use ec.out
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.closeReason != nil {
		return ec.closeReason
	}
	req.blocking = true
	if ec.send(req); ec.up != nil {
		ec.up.flush()
	}
	for !req.done && ec.closeReason == nil {
		ec.changed.Wait()
	}
	if !req.answered {
		return ec.closeReason
	}
	return nil
}

// handleAnswer completes the oldest request. The uplink's reader calls it.
func (ec *edgeConn) handleAnswer(up *uplink, body []byte) error {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	if ec.closeReason != nil {
		return nil // its connection no longer waits
	}
	if len(ec.requests) == 0 || ec.requests[0].op == opClose {
		return errFrame
	}
	req := ec.requests[0]
	ec.requests[0], ec.requests = nil, ec.requests[1:]
	req.answered = true
	defer ec.finish(req)
	if req.onAnswer != nil {
		return req.onAnswer(body)
	}
	r := reader{data: body}
	receipt := r.receipt()
	if req.kind == wire.Pubcomp || req.kind == wire.Pubrec && receipt.Code.Failed() {
		ec.openQoS2 = max(ec.openQoS2-1, 0)
	}
	if req.resent && receipt.Code == message.PacketIDNotFound {
		receipt.Code = message.Success // the last leader had freed it
	}
	if req.receipt = receipt; req.kind != 0 {
		ec.link.Answer(req.kind, req.packetID, receipt, &up.out)
	}
	return r.err
}
