//go:build !noeventloop

package eventloop

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A state is a set of facts about a socket.
type state uint8

const (
	readable state = 1 << iota // a read may find something
	writable                   // a write may find room
	hungUp                     // the end of the stream has come, and no further event will say so
	parked                     // nobody is reading, so the loop takes the socket when it has input
	closed
)

type socket struct {
	loop    *loop
	handler Handler // nil while Read waits for input; it belongs to the reader

	mu      sync.Mutex
	changed chan struct{} // nil unless a goroutine waits for the state to change
	state   state

	// Release closes fd under fdMu, which all but the reader hold while they use it.
	released bool
	fd       int32
	fdMu     sync.Mutex

	local, remote netip.AddrPort
}

// notify takes an event, and reports whether the loop is now the socket's reader.
func (s *socket) notify(events uint32) (taken bool) {
	var now state
	if events&unix.EPOLLIN != 0 {
		now |= readable
	}
	if events&(unix.EPOLLOUT|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		now |= writable
	}
	if events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		now |= readable | hungUp
	}
	return s.set(now)
}

// set adds to the state. If that ends a parked socket's wait for input, the caller is its reader.
func (s *socket) set(now state) (taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state |= now; s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	if taken = s.state&parked != 0 && now&readable != 0; taken {
		s.state &^= parked
	}
	return taken
}

// take removes readable or writable from the state, and returns the state as it was.
func (s *socket) take(want state, wait bool) (state, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for wait && s.state&(want|closed) == 0 {
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		<-changed
		s.mu.Lock()
	}
	was := s.state
	switch s.state &^= want; {
	case was&closed != 0:
		return was, net.ErrClosed
	case was&want == 0:
		return was, ErrNoInput
	}
	return was, nil
}

// park gives the socket to the loop, unless there is more to read.
func (s *socket) park() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state&(readable|closed) != 0 {
		return false
	}
	s.state |= parked
	return true
}

func (s *socket) Serve(h Handler) {
	s.handler = h
	s.serve()
}

// serve is the socket's reader until its input is drained or it ends.
func (s *socket) serve() {
	for h := s.handler; ; {
		if err := h.Handle(); !errors.Is(err, ErrNoInput) {
			s.handler = nil
			h.End(err)
			return
		}
		if s.park() {
			return
		}
	}
}

// transfer is recv or send. Neither waits, so the scheduler need not be told of the call.
func (s *socket) transfer(call uintptr, p []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// Read takes a read that does not fill p as proof that the socket is empty, which saves a second system call.
func (s *socket) Read(p []byte) (int, error) {
	for {
		was, err := s.take(readable, s.handler == nil)
		if err != nil {
			return 0, err
		}
		n, errno := s.transfer(unix.SYS_RECVFROM, p)
		if errno == unix.EAGAIN {
			continue
		}
		if n == 0 || n == len(p) || was&hungUp != 0 {
			s.set(readable)
		}
		switch {
		case errno != 0:
			return 0, os.NewSyscallError("read", errno)
		case n == 0 && len(p) > 0:
			return 0, io.EOF
		}
		return n, nil
	}
}

func (s *socket) send(p []byte) (int, unix.Errno) {
	s.fdMu.Lock()
	defer s.fdMu.Unlock()
	if s.released {
		return 0, unix.EPIPE
	}
	return s.transfer(unix.SYS_SENDTO, p)
}

func (s *socket) TryWrite(p []byte) int {
	n, _ := s.send(p)
	return n
}

// Write must be called by one goroutine at a time.
func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n, errno := s.send(p[written:])
		if written += n; errno == unix.EAGAIN {
			_, err = s.take(writable, true)
		} else if errno != 0 {
			err = os.NewSyscallError("write", errno)
		}
	}
	return written, err
}

func (s *socket) shutdown(how int) error {
	s.fdMu.Lock()
	defer s.fdMu.Unlock()
	if s.released {
		return net.ErrClosed
	}
	return os.NewSyscallError("shutdown", unix.Shutdown(int(s.fd), how))
}

func (s *socket) CloseWrite() error { return s.shutdown(unix.SHUT_WR) }

func (s *socket) Close() error {
	if s.set(closed | readable) {
		go s.serve()
	}
	_ = s.shutdown(unix.SHUT_RDWR) // it fails only if the connection has ended already
	return nil
}

func (s *socket) Release() {
	s.set(closed)
	s.loop.remove(s)
	s.fdMu.Lock()
	defer s.fdMu.Unlock()
	s.released = true
	unix.Close(int(s.fd))
}

func (s *socket) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(s.local) }
func (s *socket) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.remote) }

func (*socket) SetDeadline(time.Time) error      { return os.ErrNoDeadline }
func (*socket) SetReadDeadline(time.Time) error  { return os.ErrNoDeadline }
func (*socket) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }
