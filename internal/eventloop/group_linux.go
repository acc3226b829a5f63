//go:build !noeventloop

package eventloop

import (
	"cmp"
	"fmt"
	"net"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxLoops keeps the rounds of a large machine long enough to gather messages into few writes.
const maxLoops = 16

// A Group is the loops of one server. It is safe for concurrent use.
type Group struct {
	loops   []*loop
	adopted atomic.Uint32
}

// Start starts a loop for each processor but one. A loop holds on to its processor for a while as it waits
// in the kernel, so the last is left for the program's other goroutines.
func Start() (*Group, error) {
	g := new(Group)
	for range min(max(runtime.GOMAXPROCS(0)-1, 1), maxLoops) {
		l, err := newLoop()
		if err != nil {
			g.Close()
			return nil, fmt.Errorf("start an event loop: %w", err)
		}
		g.loops = append(g.loops, l)
		go l.run()
	}
	return g, nil
}

// Adopt moves a connection to one of the loops, and closes conn. If it fails, conn is as it was.
func (g *Group) Adopt(conn Conn) (Socket, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	// Go's own poller lets go of a socket only when its descriptor is closed, so the loop takes another.
	var fd int
	var dupErr error
	err = raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	if err := cmp.Or(err, dupErr); err != nil {
		return nil, err
	}
	s := &socket{
		loop: g.loops[g.adopted.Add(1)%uint32(len(g.loops))], fd: int32(fd),
		local: conn.LocalAddr().(*net.TCPAddr).AddrPort(), remote: conn.RemoteAddr().(*net.TCPAddr).AddrPort(),
	}
	if err := s.loop.add(s); err != nil {
		s.Release()
		return nil, err
	}
	conn.Close()
	return s, nil
}

// Close ends the loops. Every socket must have been released.
func (g *Group) Close() {
	for _, l := range g.loops {
		l.close()
	}
	g.loops = nil
}
