package bench

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// window limits the messages that one publisher has outstanding. Its receivers
// are the publisher's subscribers and, at QoS 1, the reader of its PUBACKs. Each
// has a position, the number of messages it has got past; the lowest position gives credit.
type window struct {
	size, batch uint64

	mu        sync.Mutex
	credit    sync.Cond // the publisher waits here
	closed    bool
	sent      uint64
	positions []uint64
	lowest    uint64 // the least of positions
	atLowest  int    // how many positions equal lowest, so that they are scanned only when it rises
	floor     uint64 // messages below this are not outstanding: passed by all, or written off

	// Only writeOffIfStalled uses these.
	seenFloor uint64
	seenAt    time.Time
}

func newWindow(shape Shape) *window {
	receivers := shape.audience()
	if shape.QoS > 0 {
		receivers++
	}
	w := &window{
		size:      uint64(shape.Window),
		batch:     uint64(shape.Batch),
		positions: make([]uint64, receivers),
		atLowest:  receivers,
	}
	w.credit.L = &w.mu
	return w
}

// reserve waits for room for one batch and returns its first sequence number.
// It reports false once the window is closed.
func (w *window) reserve() (sequence uint64, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed && !w.hasRoom() {
		w.credit.Wait()
	}
	if w.closed {
		return 0, false
	}
	w.sent += w.batch
	return w.sent - w.batch, true
}

func (w *window) hasRoom() bool {
	return w.sent+w.batch <= w.floor+w.size
}

// advance moves a receiver's position forward.
func (w *window) advance(receiver int, position uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if position > w.sent {
		return fmt.Errorf("broker reached message %d of a publisher that has sent %d", position, w.sent)
	}
	w.move(receiver, position)
	return nil
}

// advancePool moves the first position, which all members of a pool share, by so many messages.
func (w *window) advancePool(messages uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.move(0, min(w.positions[0]+messages, w.sent))
}

func (w *window) move(receiver int, position uint64) {
	previous := w.positions[receiver]
	if position <= previous {
		return
	}
	w.positions[receiver] = position
	if previous != w.lowest {
		return
	}
	if w.atLowest--; w.atLowest > 0 {
		return
	}
	w.lowest = slices.Min(w.positions)
	for _, m := range w.positions {
		if m == w.lowest {
			w.atLowest++
		}
	}
	w.floor = max(w.floor, w.lowest)
	if w.hasRoom() {
		w.credit.Signal()
	}
}

// writeOffIfStalled frees a full window that has not moved for limit. A gap in
// the sequence frees its own credit, but when all that is outstanding is lost no
// later message comes to show the gap. Whether the messages were lost or merely
// slow is for the subscribers to find.
func (w *window) writeOffIfStalled(now time.Time, limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.seenAt.IsZero() || w.floor != w.seenFloor || w.hasRoom():
		w.seenFloor, w.seenAt = w.floor, now
	case now.Sub(w.seenAt) >= limit:
		w.floor = w.sent
		w.credit.Signal()
	}
}

// close stops the publisher and returns the number of messages it was allowed.
func (w *window) close() (sent uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.credit.Signal()
	return w.sent
}
