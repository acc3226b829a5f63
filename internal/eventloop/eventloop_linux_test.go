//go:build !noeventloop

package eventloop_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vtmq/vtmq/internal/eventloop"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An echo sends back what it reads. While its server's gate is shut, it waits at an R as it reads, and at an F as it flushes.
type echo struct {
	*server
	socket eventloop.Socket
	input  []byte
	ended  chan error
}

func (e *echo) read() error {
	var buffer [512]byte
	for {
		n, err := e.socket.Read(buffer[:])
		if e.input = append(e.input, buffer[:n]...); err != nil {
			e.waitAt('R')
			return err
		}
	}
}

func (e *echo) waitAt(letter byte) {
	if bytes.IndexByte(e.input, letter) >= 0 {
		e.waiting.Add(1)
		<-e.gate
	}
}

func (e *echo) HandleQuickly() bool { return errors.Is(e.read(), eventloop.ErrNoInput) }

func (e *echo) Flush() {
	e.waitAt('F')
	_, _ = e.socket.Write(e.input) // the next read fails too
	e.input = nil
}

func (e *echo) Handle() error {
	defer e.Flush()
	return e.read()
}

func (e *echo) End(err error) {
	e.socket.Release()
	e.ended <- err
	e.serving.Done()
}

type server struct {
	t        *testing.T
	group    *eventloop.Group
	listener net.Listener
	serving  sync.WaitGroup
	gate     chan struct{}
	waiting  atomic.Int32
}

func start(t *testing.T) *server {
	group, err := eventloop.Start()
	st.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)
	s := &server{t: t, group: group, listener: listener, gate: make(chan struct{})}
	t.Cleanup(func() {
		listener.Close()
		s.serving.Wait()
		group.Close()
	})
	return s
}

// connect returns both ends of a connection that is served.
func (s *server) connect() (*net.TCPConn, *echo) {
	client, err := net.Dial("tcp", s.listener.Addr().String())
	st.Must(s.t, err)
	s.t.Cleanup(func() { client.Close() })
	st.Must(s.t, client.SetDeadline(time.Now().Add(time.Minute)))
	accepted, err := s.listener.Accept()
	st.Must(s.t, err)
	e := &echo{server: s, ended: make(chan error, 1)}
	e.socket, err = s.group.Adopt(accepted.(*net.TCPConn))
	st.Must(s.t, err)
	st.Equal(s.t, "the remote address", e.socket.RemoteAddr().String(), client.LocalAddr().String())
	s.serving.Add(1)
	e.socket.Serve(e)
	return client.(*net.TCPConn), e
}

func send(t *testing.T, client net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(client, text)
	st.Must(t, err)
}

func expect(t *testing.T, client net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(client, got); err != nil || string(got) != want {
		t.Fatalf("got %.20q, want %.20q (%v)", got, want, err)
	}
}

func TestIdleSocketsHoldNoGoroutine(t *testing.T) {
	s := start(t)
	before := runtime.NumGoroutine()
	for range 200 {
		client, _ := s.connect()
		send(t, client, "hello")
		expect(t, client, "hello")
	}
	st.Eventually(t, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= before })
}

func TestAHandlerThatWaitsHoldsUpOnlyItsOwnSocket(t *testing.T) {
	s := start(t)
	var paused []net.Conn
	for n := range 100 {
		client, _ := s.connect()
		send(t, client, "RF"[n%2:][:1])
		paused = append(paused, client)
	}
	st.Eventually(t, "each handler to wait", func() bool { return int(s.waiting.Load()) == len(paused) })
	for _, client := range paused {
		send(t, client, "more")
		other, _ := s.connect()
		send(t, other, "hello")
		expect(t, other, "hello")
	}
	close(s.gate)
	for n, client := range paused {
		expect(t, client, "RF"[n%2:][:1]+"more")
		send(t, client, "again")
		expect(t, client, "again")
	}
}

func TestTheEndOfAStreamIsSeenBehindItsLastBytes(t *testing.T) {
	s := start(t)
	for range 100 {
		client, e := s.connect()
		send(t, client, "last")
		st.Must(t, client.CloseWrite())
		expect(t, client, "last")
		if err := <-e.ended; !errors.Is(err, io.EOF) {
			t.Fatalf("ended with %v", err)
		}
	}
}

func TestAWriteWaitsForRoom(t *testing.T) {
	client, e := start(t).connect()
	text := bytes.Repeat([]byte("0123456789"), 2<<20)
	taken := e.socket.TryWrite(text)
	if taken == 0 || taken == len(text) {
		t.Fatalf("the socket took %d of %d bytes at once", taken, len(text))
	}
	written := make(chan error)
	go func() {
		_, err := e.socket.Write(text[taken:])
		written <- err
	}()
	expect(t, client, string(text))
	st.Must(t, <-written)
}

func TestCloseEndsTheReaderAndAWriterThatWaits(t *testing.T) {
	client, e := start(t).connect()
	written := make(chan error)
	go func() {
		_, err := e.socket.Write(make([]byte, 64<<20))
		written <- err
	}()
	expect(t, client, "\x00")
	st.Must(t, e.socket.Close())
	if read, write := <-e.ended, <-written; !errors.Is(read, net.ErrClosed) || write == nil {
		t.Errorf("the reader ended with %v, and the writer with %v", read, write)
	}
	if _, err := e.socket.Write([]byte("late")); err == nil {
		t.Error("a released socket took a write")
	}
}
