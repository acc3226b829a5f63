// Package bufconn wraps a connection so that a peer which has frozen holds up no writer.
package bufconn

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// StallTimeout is how long Await waits for the other side to take anything.
	StallTimeout = time.Second
	// writeStep is how much is written between notes of progress.
	writeStep = 64 << 10
	// tryWrite is how long a sender may wait for the socket itself.
	tryWrite = time.Millisecond
)

var errStalled = errors.New("the other side takes nothing")

// A Conn is a connection whose Write never blocks for long.
// While the socket keeps up, Write goes straight to it, which saves waking a goroutine.
type Conn struct {
	net.Conn
	// OnProgress, if set, is called each time that the socket takes a whole step of a long backlog.
	OnProgress func()
	// resumable is set if a write that has timed out can be continued, which is not so above TCP.
	resumable bool

	mu       sync.Mutex
	pending  []byte
	writing  bool
	moved    time.Time     // when the socket last took something, or the writing began
	progress chan struct{} // closed at the next such time; nil while nobody waits
	err      error
}

// New wraps a connection.
func New(conn net.Conn) *Conn {
	_, resumable := conn.(*net.TCPConn)
	return &Conn{Conn: conn, resumable: resumable}
}

func (bc *Conn) Write(data []byte) (int, error) {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	if bc.err != nil {
		return 0, bc.err
	}
	written := 0
	if !bc.writing && bc.resumable {
		_ = bc.Conn.SetWriteDeadline(time.Now().Add(tryWrite)) // Write reports a closed socket
		var err error
		if written, err = bc.Conn.Write(data); !errors.Is(err, os.ErrDeadlineExceeded) {
			bc.err = err
			return written, err
		}
		_ = bc.Conn.SetWriteDeadline(time.Time{})
	}
	if bc.pending = append(bc.pending, data[written:]...); !bc.writing {
		bc.writing, bc.moved = true, time.Now()
		go bc.drain() // it ends with the connection
	}
	return len(data), nil
}

// SetWriteDeadline ignores TLS, which sets one when it closes its side.
func (bc *Conn) SetWriteDeadline(time.Time) error { return nil }

func (bc *Conn) drain() {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	for bc.writing {
		step := bc.pending[:min(len(bc.pending), writeStep)]
		bc.mu.Unlock()
		_, err := bc.Conn.Write(step)
		if err == nil && len(step) == writeStep && bc.OnProgress != nil {
			bc.OnProgress()
		}
		bc.mu.Lock()
		if bc.pending, bc.moved, bc.err = bc.pending[len(step):], time.Now(), err; len(bc.pending) == 0 || err != nil {
			bc.pending, bc.writing = nil, false
		}
		if bc.progress != nil {
			close(bc.progress)
			bc.progress = nil
		}
	}
}

// Await waits until at most so many bytes are unwritten. It gives up once nothing has moved for StallTimeout.
func (bc *Conn) Await(ctx context.Context, unwritten int) error {
	for {
		bc.mu.Lock()
		if err := bc.err; err != nil || len(bc.pending) <= unwritten {
			bc.mu.Unlock()
			return err
		}
		if bc.progress == nil {
			bc.progress = make(chan struct{})
		}
		progress, left := bc.progress, StallTimeout-time.Since(bc.moved)
		bc.mu.Unlock()
		if left <= 0 {
			return errStalled
		}
		select {
		case <-progress:
		case <-time.After(left):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
