package cluster

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// muxHighWater is how many bytes may be unwritten before publishers and queued deliveries have to wait.
	muxHighWater = 4 << 20
	// maxFrame is more than the largest packet with what a frame adds, or a reply of a long list.
	maxFrame = 2 * wire.MaxPacketSize
	readSize = 256 << 10
)

// A mux carries the frames of all of one node's connections over one stream, in both directions. Any goroutine
// can add frames without blocking. One goroutine writes them, as many at a time as have gathered.
type mux struct {
	stream io.ReadWriteCloser
	// onRoom is called after each write, when there is room for more.
	onRoom func()

	unwritten atomic.Int64
	wake      chan struct{}
	ended     chan struct{}
	endOnce   sync.Once

	mu      sync.Mutex
	room    sync.Cond
	pending []byte
	scratch []byte
}

func newMux(stream io.ReadWriteCloser) *mux {
	mx := &mux{stream: stream, wake: make(chan struct{}, 1), ended: make(chan struct{}), onRoom: func() {}}
	mx.room.L = &mx.mu
	return mx
}

func appendFrame(out []byte, o op, id uint64, body []byte) []byte {
	return appendBytes(binary.AppendUvarint(append(out, byte(o)), id), body)
}

// put adds a frame. It is written after the next flush.
func (mx *mux) put(o op, id uint64, body []byte) {
	mx.mu.Lock()
	mx.putLocked(o, id, body)
	mx.mu.Unlock()
}

func (mx *mux) putLocked(o op, id uint64, body []byte) {
	mx.pending = appendFrame(mx.pending, o, id, body)
	mx.unwritten.Store(int64(len(mx.pending)))
}

func (mx *mux) putNumber(o op, id, number uint64) {
	var body [binary.MaxVarintLen64]byte
	mx.put(o, id, appendNumbers(body[:0], number))
}

func toJSON[T connectFrame | connAckFrame | subscribeFrame | trafficReport | call | result | announcement | broker.SubAck | broker.Disconnect | *message.Refusal](body T) []byte {
	data, _ := json.Marshal(body) // these hold nothing that can fail
	return data
}

func (mx *mux) flush() { wait.Wake(mx.wake) }

// awaitRoom holds a publisher back while the other side is behind.
func (mx *mux) awaitRoom() {
	if mx.unwritten.Load() < muxHighWater {
		return
	}
	mx.flush()
	mx.mu.Lock()
	defer mx.mu.Unlock()
	for len(mx.pending) >= muxHighWater && !wait.IsClosed(mx.ended) {
		mx.room.Wait()
	}
}

func (mx *mux) write() {
	var batch []byte
	for {
		select {
		case <-mx.wake:
		case <-mx.ended:
			return
		}
		if cap(batch) > muxHighWater {
			batch = nil
		}
		mx.mu.Lock()
		batch, mx.pending = mx.pending, batch[:0]
		mx.unwritten.Store(0)
		mx.room.Broadcast()
		mx.mu.Unlock()
		if len(batch) == 0 {
			continue
		}
		if _, err := mx.stream.Write(batch); err != nil {
			mx.close()
			return
		}
		mx.onRoom()
	}
}

func (mx *mux) close() {
	mx.endOnce.Do(func() {
		close(mx.ended)
		mx.stream.Close()
		mx.mu.Lock()
		defer mx.mu.Unlock()
		mx.room.Broadcast()
	})
}

// A frameHandler is given each frame. A body is valid only during the call.
type frameHandler func(o op, id uint64, body []byte) error

// run reads and writes frames until the stream ends. onIdle is called before each wait for more input.
func (mx *mux) run(handle frameHandler, onIdle func()) error {
	return mx.writeDuring(func() error {
		defer onIdle()
		return mx.read(new([]byte), handle, onIdle)
	})
}

// writeDuring writes frames until read returns, and then closes the stream.
func (mx *mux) writeDuring(read func() error) error {
	var writer sync.WaitGroup
	writer.Go(mx.write)
	defer writer.Wait()
	defer mx.close()
	return read()
}

// read handles the frames in unread, and then those of the stream. During a call of handle, unread is what follows its frame.
func (mx *mux) read(unread *[]byte, handle frameHandler, onIdle func()) error {
	var buffer []byte
	for {
		need, err := eachFrame(unread, handle)
		if err != nil {
			return err
		}
		onIdle()
		if size := max(need, readSize); size > cap(buffer) || cap(buffer) > 4*size {
			buffer = make([]byte, 0, size)
		}
		buffer = append(buffer[:0], *unread...)
		n, err := mx.stream.Read(buffer[len(buffer):cap(buffer)])
		if *unread = buffer[:len(buffer)+n]; err != nil {
			return err
		}
	}
}

// eachFrame takes the whole frames from unread, and handles them. It returns the size of the next, if that is known.
func eachFrame(unread *[]byte, handle frameHandler) (need int, err error) {
	for data := *unread; len(data) > 0; data = *unread {
		id, idSize := binary.Uvarint(data[1:])
		size, sizeSize := binary.Uvarint(data[1+max(idSize, 0):])
		switch header := 1 + idSize + sizeSize; {
		case idSize < 0 || idSize > 0 && (sizeSize < 0 || size > maxFrame):
			return 0, errFrame
		case idSize == 0 || sizeSize == 0:
			return 0, nil
		case len(data) < header+int(size):
			return header + int(size), nil
		default:
			*unread = data[header+int(size):]
			if err := handle(op(data[0]), id, data[header:header+int(size):header+int(size)]); err != nil {
				return 0, err
			}
		}
	}
	return 0, nil
}
