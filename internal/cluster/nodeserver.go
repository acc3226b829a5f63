package cluster

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// maxCachedMessage is the largest message that both ends of a mux remember, so that it is sent once for many
// receivers.
const maxCachedMessage = 256 << 10

// A nodeServer is the broker's end of the mux to one node. The other end is an uplink.
type nodeServer struct {
	*mux
	local *localBroker

	// The reader owns these.
	clients   map[uint64]*remoteClient
	unflushed []*remoteClient
	heard     time.Time // when the node was last heard from; set once the mux has ended

	workers        sync.WaitGroup
	flushScheduled atomic.Bool // some Flusher holds one of the clients, and will flush the mux

	// The mux's lock guards these.
	last    message.Message // what the node was last sent as opMessage
	hasLast bool
	blocked []*remoteClient // those that wait for room on the mux

	delayedMu sync.Mutex // taken before the mux's
	delayed   []delayedFrame
	notified  storage.Ticket
}

// A delayedFrame waits for a commit, and behind the frames that were held before it.
type delayedFrame struct {
	ticket storage.Ticket
	op     op
	id     uint64
	body   []byte
	then   func() // if not nil, it runs on a goroutine of its own once the frame is on the mux
}

// serve runs a nodeServer until its stream ends. The sessions of the node's clients then wait for them to rejoin.
func (c *localBroker) serve(stream io.ReadWriteCloser) {
	ns := &nodeServer{mux: newMux(faultGuard{stream, c.store}), local: c, clients: map[uint64]*remoteClient{}}
	ns.onRoom = ns.resumeBlocked
	err := ns.writeDuring(ns.readFrames)
	c.log.Debug("a node's line has ended", "clients", len(ns.clients), "cause", err)
	ns.heard = time.Now()
	if p, ok := stream.(*pipe); ok {
		ns.heard = p.lastHeard()
	}
	for _, rc := range ns.clients {
		rc.enqueue(opSuspend, nil, true)
	}
	ns.workers.Wait()
}

// A faultGuard is a stream that stops writing once the store has failed. A commit that failed here may still
// be in the log, so no client may be told that it was refused. The next leader answers instead.
type faultGuard struct {
	io.ReadWriteCloser
	store *storage.Store
}

func (s faultGuard) Write(data []byte) (int, error) {
	if err := s.store.Fault(); err != nil {
		return 0, err
	}
	return s.ReadWriteCloser.Write(data)
}

// opSuspend is never sent. The nodeServer gives it to each client when the stream ends.
const opSuspend op = 0

func (ns *nodeServer) handle(fr *frameReader, o op, id uint64, body []byte) error {
	rc := ns.clients[id]
	switch o {
	case opTraffic:
		var t trafficReport
		err := json.Unmarshal(body, &t)
		traffic := &ns.local.Broker.Traffic
		traffic.Received.Add(t.Received)
		traffic.Sent.Add(t.Sent)
		traffic.Connections.Add(t.Connections)
		return err
	case opCall:
		var c call
		err := json.Unmarshal(body, &c)
		ns.workers.Go(func() {
			ns.put(opResult, id, toJSON(ns.local.handleCall(c)))
			ns.flush()
		})
		return err
	case opConnect, opRejoin:
		rc = &remoteClient{server: ns, id: id}
		ns.clients[id] = rc
	case opClose:
		delete(ns.clients, id)
	}
	if rc == nil {
		return errFrame
	}
	return rc.receive(fr, o, body)
}

func (ns *nodeServer) flushClients() {
	for i, rc := range ns.unflushed {
		rc.unflushed, ns.unflushed[i] = false, nil
		rc.flushUnlessBusy()
	}
	ns.unflushed = ns.unflushed[:0]
	ns.flush()
}

// sendAfterCommit sends a frame once a ticket is committed.
func (ns *nodeServer) sendAfterCommit(f delayedFrame) {
	ns.delayedMu.Lock()
	defer ns.delayedMu.Unlock()
	if n := len(ns.delayed); n > 0 {
		f.ticket = max(f.ticket, ns.delayed[n-1].ticket)
	}
	if ns.delayed = append(ns.delayed, f); len(ns.delayed) == 1 {
		ns.sendCommittedLocked()
	}
}

// sendCommitted sends the delayed frames whose commits are done. It runs on the store's goroutine.
func (ns *nodeServer) sendCommitted() {
	ns.delayedMu.Lock()
	ns.sendCommittedLocked()
	ns.delayedMu.Unlock()
	ns.flush()
}

func (ns *nodeServer) sendCommittedLocked() {
	store := ns.local.store
	for i := range ns.delayed {
		f := &ns.delayed[i]
		if !store.Committed(f.ticket) && (ns.notified >= f.ticket || store.Notify(f.ticket, ns.sendCommitted)) {
			ns.notified, ns.delayed = f.ticket, ns.delayed[i:]
			return
		}
		if ns.put(f.op, f.id, f.body); f.then != nil {
			go f.then() // it only resumes a session
		}
		*f = delayedFrame{}
	}
	ns.delayed = ns.delayed[:0]
}

// deliver adds a delivery to the mux. The message goes ahead of it, unless it equals the last one sent.
func (ns *nodeServer) deliver(o op, id uint64, e *message.Envelope, m *message.Message, packetID uint16, dup bool) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if last := &ns.last; !ns.hasLast || last.Expires != m.Expires || !bytes.Equal(last.Payload, m.Payload) || !bytes.Equal(last.Properties, m.Properties) {
		ns.scratch = appendMessage(ns.scratch[:0], m)
		ns.putLocked(opMessage, 0, ns.scratch)
		if ns.hasLast = m.Size() <= maxCachedMessage; ns.hasLast {
			last.Expires, last.Payload, last.Properties = m.Expires, append(last.Payload[:0], m.Payload...), append(last.Properties[:0], m.Properties...)
		} else {
			ns.scratch = nil
		}
	}
	ns.scratch = appendDelivery(ns.scratch[:0], e, packetID, dup)
	ns.putLocked(o, id, ns.scratch)
}

// blockIfFull reports whether the mux is full. If it is, the client is resumed once there is room.
func (ns *nodeServer) blockIfFull(rc *remoteClient) bool {
	if ns.unwritten.Load() < muxHighWater {
		return false
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if len(ns.pending) >= muxHighWater && !rc.blocked {
		rc.blocked, ns.blocked = true, append(ns.blocked, rc)
	}
	return len(ns.pending) >= muxHighWater
}

func (ns *nodeServer) resumeBlocked() {
	ns.mu.Lock()
	blocked := ns.blocked
	ns.blocked = nil
	for _, rc := range blocked {
		rc.blocked = false
	}
	ns.mu.Unlock()
	for _, rc := range blocked {
		rc.resume()
	}
}
