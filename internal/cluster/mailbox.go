package cluster

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
)

// The reader of a node's frames handles most of them itself. A client that must wait gets a goroutine of its own,
// and its later frames go to its mailbox. The reader knows some frames to be slow. If another turns out to be, as
// behind a full store, a program or a proxy that drains, the reader stays with that client and a new one goes on.
//
// A node stops reading a client that has maxRequestBytes unanswered, so a mailbox holds little more than that.

const (
	// stallTimeout is how long one frame may hold up the others of its node. It is found within twice that.
	stallTimeout = 5 * time.Millisecond
	// maxWaitingAcks is twice what a client can owe. They are not answered, so the node does not count them.
	maxWaitingAcks = 2 * math.MaxUint16
)

// A mailbox has the frames of one client that wait for its worker.
type mailbox struct {
	busy   atomic.Bool // there is a worker; only the reader, or who replaces it, sets this
	mu     sync.Mutex
	frames []byte
	acks   int
}

// add keeps a frame if there is a worker, or if the frame needs one. The caller must then start that.
func (m *mailbox) add(o op, body []byte, needsWorker bool) (kept, start bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !needsWorker && !m.busy.Load() {
		return false, false
	}
	if o == opAck || o == opPubrec {
		if m.acks++; m.acks > maxWaitingAcks {
			return true, false
		}
	}
	m.frames = appendFrame(m.frames, o, 0, body)
	return true, !m.busy.Swap(true)
}

// take empties the mailbox. If it was empty, the worker must end.
func (m *mailbox) take() (frames []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	frames, m.frames, m.acks = m.frames, nil, 0
	m.busy.Store(len(frames) > 0)
	return frames
}

var errReplaced = errors.New("another reader has gone on")

// A frameReader is one goroutine that reads a node's frames.
type frameReader struct {
	unread  []byte
	publish message.Publish
	// turn is odd while the reader is in a frame of client. It is 0 once the reader has been replaced.
	turn     atomic.Uint64
	client   *remoteClient
	watched  atomic.Bool
	active   chan struct{} // woken when the reader begins a frame and is not watched
	replaced chan struct{} // closed once client has been marked as busy
}

// handle handles a frame that may turn out to be slow.
func (fr *frameReader) handle(rc *remoteClient, o op, body []byte) error {
	fr.client = rc
	turn := fr.turn.Add(1)
	if !fr.watched.Load() {
		fr.watched.Store(true)
		wait.Wake(fr.active)
	}
	err := rc.handle(o, body, &fr.publish)
	if fr.turn.CompareAndSwap(turn, turn+1) {
		return err
	}
	<-fr.replaced
	rc.check(err)
	rc.work()
	return errReplaced
}

// readFrames returns when the stream has ended.
func (ns *nodeServer) readFrames() error {
	for unread := []byte(nil); ; {
		fr := &frameReader{unread: unread, active: make(chan struct{}, 1), replaced: make(chan struct{})}
		fr.turn.Store(2)
		ended := make(chan error, 1)
		ns.workers.Go(func() {
			ended <- ns.read(&fr.unread, func(o op, id uint64, body []byte) error { return ns.handle(fr, o, id, body) }, ns.flushClients)
		})
		if err := fr.awaitStall(ended); err != nil {
			ns.flushClients()
			return err
		}
		fr.client.mailbox.busy.Store(true)
		unread = fr.unread
		close(fr.replaced)
	}
}

// awaitStall returns nil once it has taken the stream from a reader that is stuck in a frame, and otherwise the reader's error.
func (fr *frameReader) awaitStall(ended <-chan error) error {
	look := time.NewTimer(stallTimeout)
	defer look.Stop()
	for last := uint64(0); ; {
		select {
		case err := <-ended:
			return err
		case <-fr.active:
		case <-look.C:
			if last%2 == 1 && fr.turn.CompareAndSwap(last, 0) {
				return nil
			}
		}
		// The timer stops while the reader is idle. A frame that begins from here on finds that it is not watched.
		fr.watched.Store(false)
		if turn := fr.turn.Load(); turn != last || turn%2 == 1 {
			fr.watched.Store(true)
			last = turn
			look.Reset(stallTimeout)
		}
	}
}
