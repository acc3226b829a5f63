package cluster

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// pipeWindow is how much may be sent and not yet read. It keeps NATS from ever seeing a slow consumer.
	pipeWindow = 4 << 20
	// Each NATS message of a pipe is a flag for the pipe's end, the number of bytes sent before it, the number
	// read so far, and data.
	pipeHeader = 1 + 8 + 8
)

var (
	errPipeSilent = errors.New("the other node has gone silent")
	errPipeGap    = errors.New("a message between the nodes was lost")
)

// A pipe is a stream of bytes between two nodes, over core NATS. NATS keeps order but can lose messages when a
// link breaks, so a pipe counts its bytes and fails at the first gap.
type pipe struct {
	conn *nats.Conn
	to   string
	sub  *nats.Subscription

	sendMu sync.Mutex // keeps messages in the order of their counts
	buffer []byte

	mu             sync.Mutex
	changed        sync.Cond
	chunks         [][]byte
	received, read uint64
	reportedRead   uint64 // the last value of read that was sent
	sent, peerRead uint64
	silent         int
	heard          time.Time
	err            error
	broken         chan struct{}
}

// A purpose is what a pipe to the leader is for. It ends the subject that the pipe is asked for on.
type purpose string

const (
	forClients purpose = "clients"
	forCopy    purpose = "copy"
)

// dialSubject is where a leader takes requests for pipes. Nodes of other releases use the same text.
func dialSubject(run string, p purpose) string { return "vtmq.door." + run + "." + string(p) }

func newPipe(conn *nats.Conn, id, own, other string) (*pipe, error) {
	p := &pipe{conn: conn, to: "vtmq.pipe." + id + "." + other, broken: make(chan struct{})}
	p.changed.L = &p.mu
	var err error
	if p.sub, err = conn.Subscribe("vtmq.pipe."+id+"."+own, p.receive); err != nil {
		return nil, err
	}
	return p, p.sub.SetPendingLimits(-1, -1) // the window bounds it
}

// dialPipe opens a pipe to the node with a run ID.
func dialPipe(conn *nats.Conn, run string, purpose purpose) (*pipe, error) {
	id := rand.Text()
	p, err := newPipe(conn, id, "a", "b")
	if err != nil {
		return nil, err
	}
	if _, err := conn.Request(dialSubject(run, purpose), []byte(id), requestTimeout); err != nil {
		p.fail(err)
		return nil, err
	}
	go p.heartbeat()
	return p, nil
}

// acceptPipe answers dialPipe. Its subscription reaches the other node before the answer does, since both
// travel the same links, so no first message is lost.
func acceptPipe(conn *nats.Conn, request *nats.Msg) (*pipe, error) {
	p, err := newPipe(conn, string(request.Data), "b", "a")
	if err != nil {
		return nil, err
	}
	go p.heartbeat()
	return p, request.Respond(nil)
}

func (p *pipe) heartbeat() {
	for !wait.For(p.broken, tick) {
		p.mu.Lock()
		p.silent++
		silent := p.silent >= silentTicks
		p.mu.Unlock()
		if silent {
			p.fail(errPipeSilent)
		} else {
			p.send(nil, false)
		}
	}
}

func (p *pipe) send(data []byte, last bool) {
	p.sendMu.Lock()
	defer p.sendMu.Unlock()
	p.buffer = append(p.buffer[:0], 0)
	if last {
		p.buffer[0] = 1
	}
	p.mu.Lock()
	p.buffer = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(p.buffer, p.sent), p.read)
	p.sent, p.reportedRead = p.sent+uint64(len(data)), p.read
	p.mu.Unlock()
	p.buffer = append(p.buffer, data...)
	if err := p.conn.Publish(p.to, p.buffer); err != nil {
		p.fail(err)
	}
}

func (p *pipe) receive(msg *nats.Msg) {
	if len(msg.Data) < pipeHeader {
		return
	}
	p.mu.Lock()
	gap := binary.BigEndian.Uint64(msg.Data[1:]) != p.received
	if data := msg.Data[pipeHeader:]; !gap && len(data) > 0 && p.err == nil {
		p.chunks, p.received = append(p.chunks, data), p.received+uint64(len(data))
	}
	p.peerRead, p.silent, p.heard = binary.BigEndian.Uint64(msg.Data[9:]), 0, time.Now()
	p.changed.Broadcast()
	p.mu.Unlock()
	if gap {
		p.fail(errPipeGap)
	} else if msg.Data[0] == 1 {
		p.fail(io.EOF)
	}
}

// lastHeard is when the other node last sent anything.
func (p *pipe) lastHeard() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heard
}

// Read gives all that arrived before the pipe ended.
func (p *pipe) Read(into []byte) (n int, err error) {
	p.mu.Lock()
	for len(p.chunks) == 0 && p.err == nil {
		p.changed.Wait()
	}
	for len(p.chunks) > 0 && n < len(into) {
		copied := copy(into[n:], p.chunks[0])
		if n, p.chunks[0] = n+copied, p.chunks[0][copied:]; len(p.chunks[0]) == 0 {
			p.chunks[0], p.chunks = nil, p.chunks[1:]
		}
	}
	p.read += uint64(n)
	owed := p.read-p.reportedRead >= pipeWindow/4 && p.err == nil
	if n == 0 {
		err = p.err
	}
	p.mu.Unlock()
	if owed {
		p.send(nil, false)
	}
	return n, err
}

// Write must be called by one goroutine at a time.
func (p *pipe) Write(data []byte) (n int, err error) {
	for n < len(data) {
		p.mu.Lock()
		for p.sent-p.peerRead >= pipeWindow && p.err == nil {
			p.changed.Wait()
		}
		err = p.err
		p.mu.Unlock()
		if err != nil {
			return n, err
		}
		chunk := data[n:min(len(data), n+chunkSize(p.conn))]
		p.send(chunk, false)
		n += len(chunk)
	}
	return n, nil
}

func (p *pipe) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil {
		p.err = err
		close(p.broken)
		p.changed.Broadcast()
		_ = p.sub.Unsubscribe() // it fails only with the connection
	}
}

// Close tells the other side, which can still read what was written.
func (p *pipe) Close() error {
	p.fail(io.ErrClosedPipe)
	p.send(nil, true)
	return nil
}
