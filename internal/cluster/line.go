package cluster

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// lineShare is how much may be unwritten before whatever can wait does.
	lineShare = 4 << 20
	// maxFrame is more than the largest packet with what a frame adds, or a reply of a long list.
	maxFrame = 2 * wire.MaxPacketSize
	readSize = 256 << 10
)

// A line carries the frames of all of one node's clients, in both directions. Any goroutine can
// add frames without blocking. One writes them, as many at a time as have gathered.
type line struct {
	stream io.ReadWriteCloser
	// onRoom is called when little is unwritten any more.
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

func newLine(stream io.ReadWriteCloser) *line {
	l := &line{stream: stream, wake: make(chan struct{}, 1), ended: make(chan struct{}), onRoom: func() {}}
	l.room.L = &l.mu
	return l
}

func appendFrame(out []byte, o op, id uint64, body []byte) []byte {
	return appendBytes(binary.AppendUvarint(append(out, byte(o)), id), body)
}

// put adds a frame. It is written after the next flush.
func (l *line) put(o op, id uint64, body []byte) {
	l.mu.Lock()
	l.putLocked(o, id, body)
	l.mu.Unlock()
}

func (l *line) putLocked(o op, id uint64, body []byte) {
	l.pending = appendFrame(l.pending, o, id, body)
	l.unwritten.Store(int64(len(l.pending)))
}

func (l *line) putNumber(o op, id, number uint64) {
	var body [binary.MaxVarintLen64]byte
	l.put(o, id, appendNumbers(body[:0], number))
}

func toJSON[T arrival | admission | subscribing | trafficReport | call | result | announcement | broker.Grant | broker.Goodbye | *message.Refusal](body T) []byte {
	data, _ := json.Marshal(body) // these hold nothing that can fail
	return data
}

func (l *line) flush() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// awaitRoom holds a publisher back while the other side is behind.
func (l *line) awaitRoom() {
	if l.unwritten.Load() < lineShare {
		return
	}
	l.flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) >= lineShare && !isClosed(l.ended) {
		l.room.Wait()
	}
}

func (l *line) write() {
	var batch []byte
	for {
		select {
		case <-l.wake:
		case <-l.ended:
			return
		}
		if cap(batch) > lineShare {
			batch = nil
		}
		l.mu.Lock()
		batch, l.pending = l.pending, batch[:0]
		l.unwritten.Store(0)
		l.room.Broadcast()
		l.mu.Unlock()
		if len(batch) == 0 {
			continue
		}
		if _, err := l.stream.Write(batch); err != nil {
			l.close()
			return
		}
		l.onRoom()
	}
}

func (l *line) close() {
	l.endOnce.Do(func() {
		close(l.ended)
		l.stream.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.room.Broadcast()
	})
}

// run carries frames until the line ends. A body lasts only as long as its call of handle.
// dry is called before each wait for more.
func (l *line) run(handle func(o op, id uint64, body []byte) error, dry func()) error {
	var writer sync.WaitGroup
	writer.Go(l.write)
	defer writer.Wait()
	defer l.close()
	defer dry()
	buffer := make([]byte, 0, readSize)
	for {
		rest, need, err := eachFrame(buffer, handle)
		if err != nil {
			return err
		}
		dry()
		if size := max(need, readSize); size > cap(buffer) || cap(buffer) > 4*size {
			buffer = make([]byte, 0, size)
		}
		buffer = append(buffer[:0], rest...)
		n, err := l.stream.Read(buffer[len(buffer):cap(buffer)])
		if buffer = buffer[:len(buffer)+n]; err != nil {
			return err
		}
	}
}

// eachFrame handles the whole frames in data. It returns the start of the next, and that one's size if it is known.
func eachFrame(data []byte, handle func(op, uint64, []byte) error) (rest []byte, need int, err error) {
	for len(data) > 0 {
		id, idSize := binary.Uvarint(data[1:])
		size, sizeSize := binary.Uvarint(data[1+max(idSize, 0):])
		switch header := 1 + idSize + sizeSize; {
		case idSize < 0 || idSize > 0 && (sizeSize < 0 || size > maxFrame):
			return nil, 0, errFrame
		case idSize == 0 || sizeSize == 0:
			return data, 0, nil
		case len(data) < header+int(size):
			return data, header + int(size), nil
		default:
			if err := handle(op(data[0]), id, data[header:header+int(size):header+int(size)]); err != nil {
				return nil, 0, err
			}
			data = data[header+int(size):]
		}
	}
	return nil, 0, nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
