package cluster

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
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
	log   *slog.Logger

	// The reader owns these.
	clients   map[uint64]*remoteClient
	unflushed []*remoteClient
	publish   message.Publish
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
	h := &nodeServer{mux: newMux(faultGuard{stream, c.store}), local: c, log: c.log, clients: map[uint64]*remoteClient{}}
	h.onRoom = h.resumeBlocked
	defer c.whenClosing(h.close)()
	err := h.run(h.handle, h.flushClients)
	h.log.Debug("a node's line has ended", "clients", len(h.clients), "cause", err)
	h.heard = time.Now()
	if p, ok := stream.(*pipe); ok {
		h.heard = p.lastHeard()
	}
	for _, s := range h.clients {
		_ = s.receive(opSuspend, nil) // only a bad body makes it fail
	}
	h.workers.Wait()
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

func (h *nodeServer) handle(o op, id uint64, body []byte) error {
	s := h.clients[id]
	switch o {
	case opTraffic:
		var t trafficReport
		err := json.Unmarshal(body, &t)
		traffic := &h.local.Broker.Traffic
		traffic.Received.Add(t.Received)
		traffic.Sent.Add(t.Sent)
		traffic.Connections.Add(t.Connections)
		return err
	case opCall:
		var c call
		err := json.Unmarshal(body, &c)
		h.workers.Go(func() {
			h.put(opResult, id, toJSON(h.local.handleCall(c)))
			h.flush()
		})
		return err
	case opConnect, opRejoin:
		s = &remoteClient{server: h, id: id}
		h.clients[id] = s
	case opClose:
		delete(h.clients, id)
	}
	if s == nil {
		return errFrame
	}
	return s.receive(o, body)
}

func (h *nodeServer) flushClients() {
	for i, s := range h.unflushed {
		s.unflushed, h.unflushed[i] = false, nil
		s.flushUnlessBusy()
	}
	h.unflushed = h.unflushed[:0]
	h.flush()
}

// sendAfterCommit sends a frame once a ticket is committed.
func (h *nodeServer) sendAfterCommit(f delayedFrame) {
	h.delayedMu.Lock()
	defer h.delayedMu.Unlock()
	if n := len(h.delayed); n > 0 {
		f.ticket = max(f.ticket, h.delayed[n-1].ticket)
	}
	if h.delayed = append(h.delayed, f); len(h.delayed) == 1 {
		h.sendCommittedLocked()
	}
}

// sendCommitted sends the delayed frames whose commits are done. It runs on the store's goroutine.
func (h *nodeServer) sendCommitted() {
	h.delayedMu.Lock()
	h.sendCommittedLocked()
	h.delayedMu.Unlock()
	h.flush()
}

func (h *nodeServer) sendCommittedLocked() {
	store := h.local.store
	for i := range h.delayed {
		f := &h.delayed[i]
		if !store.Committed(f.ticket) && (h.notified >= f.ticket || store.Notify(f.ticket, h.sendCommitted)) {
			h.notified, h.delayed = f.ticket, h.delayed[i:]
			return
		}
		if h.put(f.op, f.id, f.body); f.then != nil {
			go f.then() // it only resumes a session
		}
		*f = delayedFrame{}
	}
	h.delayed = h.delayed[:0]
}

// deliver adds a delivery to the mux. The message goes ahead of it, unless it equals the last one sent.
func (h *nodeServer) deliver(o op, id uint64, e *message.Envelope, m *message.Message, packetID uint16, dup bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := &h.last; !h.hasLast || last.Expires != m.Expires || !bytes.Equal(last.Payload, m.Payload) || !bytes.Equal(last.Properties, m.Properties) {
		h.scratch = appendMessage(h.scratch[:0], m)
		h.putLocked(opMessage, 0, h.scratch)
		if h.hasLast = m.Size() <= maxCachedMessage; h.hasLast {
			last.Expires, last.Payload, last.Properties = m.Expires, append(last.Payload[:0], m.Payload...), append(last.Properties[:0], m.Properties...)
		} else {
			h.scratch = nil
		}
	}
	h.scratch = appendDelivery(h.scratch[:0], e, packetID, dup)
	h.putLocked(o, id, h.scratch)
}

// blockIfFull reports whether the mux is full. If it is, the client is resumed once there is room.
func (h *nodeServer) blockIfFull(s *remoteClient) bool {
	if h.unwritten.Load() < muxHighWater {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.pending) >= muxHighWater && !s.blocked {
		s.blocked, h.blocked = true, append(h.blocked, s)
	}
	return len(h.pending) >= muxHighWater
}

func (h *nodeServer) resumeBlocked() {
	h.mu.Lock()
	blocked := h.blocked
	h.blocked = nil
	for _, s := range blocked {
		s.blocked = false
	}
	h.mu.Unlock()
	for _, s := range blocked {
		s.resume()
	}
}
