package direct

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// maxUnwritten is how much may be unwritten before senders wait.
	maxUnwritten = 1 << 20
	// writeStep is how much is written between notes of progress.
	writeStep = 64 << 10
	// tryWrite is how long a sender may wait for the socket itself.
	tryWrite = time.Millisecond
)

var errStalled = errors.New("the other side takes nothing")

// A bufferedConn is a connection whose Write never blocks for long, so one frozen peer holds up no other.
// While the socket keeps up, Write goes straight to it, which saves waking a goroutine.
type bufferedConn struct {
	net.Conn
	// resumable is set if a write that has timed out can be continued, which is not so above TCP.
	resumable bool

	mu       sync.Mutex
	pending  []byte
	writing  bool
	moved    time.Time     // when the socket last took something, or the writing began
	progress chan struct{} // closed at the next such time; nil while nobody waits
	err      error
}

func newBufferedConn(conn net.Conn) *bufferedConn {
	_, resumable := conn.(*net.TCPConn)
	return &bufferedConn{Conn: conn, resumable: resumable}
}

func (bc *bufferedConn) Write(data []byte) (int, error) {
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
func (bc *bufferedConn) SetWriteDeadline(time.Time) error { return nil }

func (bc *bufferedConn) drain() {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	for bc.writing {
		step := bc.pending[:min(len(bc.pending), writeStep)]
		bc.mu.Unlock()
		_, err := bc.Conn.Write(step)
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

// await waits until at most so many bytes are unwritten. It gives up once nothing has moved for stallTimeout.
func (bc *bufferedConn) await(ctx context.Context, unwritten int) error {
	for {
		bc.mu.Lock()
		if err := bc.err; err != nil || len(bc.pending) <= unwritten {
			bc.mu.Unlock()
			return err
		}
		if bc.progress == nil {
			bc.progress = make(chan struct{})
		}
		progress, left := bc.progress, stallTimeout-time.Since(bc.moved)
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
