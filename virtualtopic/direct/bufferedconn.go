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

func (s *bufferedConn) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	written := 0
	if !s.writing && s.resumable {
		_ = s.Conn.SetWriteDeadline(time.Now().Add(tryWrite)) // Write reports a closed socket
		var err error
		if written, err = s.Conn.Write(data); !errors.Is(err, os.ErrDeadlineExceeded) {
			s.err = err
			return written, err
		}
		_ = s.Conn.SetWriteDeadline(time.Time{})
	}
	if s.pending = append(s.pending, data[written:]...); !s.writing {
		s.writing, s.moved = true, time.Now()
		go s.drain() // it ends with the connection
	}
	return len(data), nil
}

// SetWriteDeadline ignores TLS, which sets one when it closes its side.
func (s *bufferedConn) SetWriteDeadline(time.Time) error { return nil }

func (s *bufferedConn) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		step := s.pending[:min(len(s.pending), writeStep)]
		s.mu.Unlock()
		_, err := s.Conn.Write(step)
		s.mu.Lock()
		if s.pending, s.moved, s.err = s.pending[len(step):], time.Now(), err; len(s.pending) == 0 || err != nil {
			s.pending, s.writing = nil, false
		}
		if s.progress != nil {
			close(s.progress)
			s.progress = nil
		}
	}
}

// await waits until at most so many bytes are unwritten. It gives up once nothing has moved for stallTimeout.
func (s *bufferedConn) await(ctx context.Context, unwritten int) error {
	for {
		s.mu.Lock()
		if err := s.err; err != nil || len(s.pending) <= unwritten {
			s.mu.Unlock()
			return err
		}
		if s.progress == nil {
			s.progress = make(chan struct{})
		}
		progress, left := s.progress, stallTimeout-time.Since(s.moved)
		s.mu.Unlock()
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
