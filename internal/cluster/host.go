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

// maxRemembered is the largest message that a line remembers, to send it once for many receivers.
const maxRemembered = 256 << 10

// A host is the broker's end of one node's line.
type host struct {
	*line
	core *core
	log  *slog.Logger

	// The reader owns these.
	seats   map[uint64]*seat
	touched []*seat
	publish message.Publish
	heard   time.Time // when the node was last heard from; set once the line has ended

	workers   sync.WaitGroup
	flushOwed atomic.Bool // some Flusher has one of its seats

	// The line's lock guards these.
	last    message.Message // what the node was last sent as opMessage
	hasLast bool
	starved []*seat // those that wait for room on the line

	heldMu   sync.Mutex // taken before the line's
	held     []heldFrame
	notified storage.Ticket
}

// A heldFrame waits for a commit, and behind the frames that were held before it.
type heldFrame struct {
	ticket storage.Ticket
	op     op
	id     uint64
	body   []byte
	then   func() // if not nil, it runs on a goroutine of its own once the frame is on the line
}

// serve is the host for a line until that ends. The node's sessions then wait for it to come back.
func (c *core) serve(stream io.ReadWriteCloser) {
	h := &host{line: newLine(whileSound{stream, c.store}), core: c, log: c.log, seats: map[uint64]*seat{}}
	h.onRoom = h.feedStarved
	defer c.whenClosing(h.close)()
	err := h.run(h.handle, h.flushTouched)
	h.log.Debug("a node's line has ended", "clients", len(h.seats), "cause", err)
	h.heard = time.Now()
	if p, ok := stream.(*pipe); ok {
		h.heard = p.lastHeard()
	}
	for _, s := range h.seats {
		_ = s.take(opSuspend, nil) // it has no body to be damaged
	}
	h.workers.Wait()
}

// whileSound is a stream that ends with a store's first fault. A commit that failed here may
// still be in the log, so no client may be told that it was refused: the next leader answers.
type whileSound struct {
	io.ReadWriteCloser
	store *storage.Store
}

func (s whileSound) Write(data []byte) (int, error) {
	if err := s.store.Fault(); err != nil {
		return 0, err
	}
	return s.ReadWriteCloser.Write(data)
}

// opSuspend is never on a line.
const opSuspend op = 0

func (h *host) handle(o op, id uint64, body []byte) error {
	s := h.seats[id]
	switch o {
	case opTraffic:
		var t trafficReport
		err := json.Unmarshal(body, &t)
		traffic := &h.core.Broker.Traffic
		traffic.Received.Add(t.Received)
		traffic.Sent.Add(t.Sent)
		traffic.Connections.Add(t.Connections)
		return err
	case opCall:
		var c call
		err := json.Unmarshal(body, &c)
		h.workers.Go(func() {
			h.put(opResult, id, toJSON(h.core.answer(c)))
			h.flush()
		})
		return err
	case opConnect, opRejoin:
		s = &seat{host: h, id: id}
		h.seats[id] = s
	case opClose:
		delete(h.seats, id)
	}
	if s == nil {
		return errFrame
	}
	return s.take(o, body)
}

func (h *host) flushTouched() {
	for i, s := range h.touched {
		s.touched, h.touched[i] = false, nil
		s.flushUnlessBusy()
	}
	h.touched = h.touched[:0]
	h.flush()
}

// after sends a frame once a ticket is committed.
func (h *host) after(f heldFrame) {
	h.heldMu.Lock()
	defer h.heldMu.Unlock()
	if n := len(h.held); n > 0 {
		f.ticket = max(f.ticket, h.held[n-1].ticket)
	}
	if h.held = append(h.held, f); len(h.held) == 1 {
		h.releaseLocked()
	}
}

// release runs on the store's goroutine.
func (h *host) release() {
	h.heldMu.Lock()
	h.releaseLocked()
	h.heldMu.Unlock()
	h.flush()
}

func (h *host) releaseLocked() {
	store := h.core.store
	for i := range h.held {
		f := &h.held[i]
		if !store.Committed(f.ticket) && (h.notified >= f.ticket || store.Notify(f.ticket, h.release)) {
			h.notified, h.held = f.ticket, h.held[i:]
			return
		}
		if h.put(f.op, f.id, f.body); f.then != nil {
			go f.then() // it only resumes a session
		}
		*f = heldFrame{}
	}
	h.held = h.held[:0]
}

// deliver puts a delivery on the line, after its message unless that is the last one again.
func (h *host) deliver(o op, id uint64, e *message.Envelope, m *message.Message, packetID uint16, dup bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := &h.last; !h.hasLast || last.Expires != m.Expires || !bytes.Equal(last.Payload, m.Payload) || !bytes.Equal(last.Properties, m.Properties) {
		h.scratch = appendMessage(h.scratch[:0], m)
		h.putLocked(opMessage, 0, h.scratch)
		if h.hasLast = m.Size() <= maxRemembered; h.hasLast {
			last.Expires, last.Payload, last.Properties = m.Expires, append(last.Payload[:0], m.Payload...), append(last.Properties[:0], m.Properties...)
		} else {
			h.scratch = nil
		}
	}
	h.scratch = appendDelivery(h.scratch[:0], e, packetID, dup)
	h.putLocked(o, id, h.scratch)
}

// starve has a seat resumed once the line has room, and reports whether it lacks that now.
func (h *host) starve(s *seat) bool {
	if h.unwritten.Load() < lineShare {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.pending) >= lineShare && !s.starved {
		s.starved, h.starved = true, append(h.starved, s)
	}
	return len(h.pending) >= lineShare
}

func (h *host) feedStarved() {
	h.mu.Lock()
	starved := h.starved
	h.starved = nil
	for _, s := range starved {
		s.starved = false
	}
	h.mu.Unlock()
	for _, s := range starved {
		s.resume()
	}
}
