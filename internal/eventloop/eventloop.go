// Package eventloop reads many TCP sockets from a few goroutines, so that an idle one holds no goroutine
// and a lone message costs one system call. It needs Linux. On other systems, and in a build with the tag
// noeventloop, a Group adopts no socket.
//
// A loop does not stay with a handler that waits. What a handler knows to be slow, it leaves to a goroutine.
// If it takes long all the same, the loop goes on in a new goroutine, and leaves the old one to that socket.
package eventloop

import (
	"net"
	"syscall"
)

// ErrNoInput is what Read returns, in place of waiting, while a socket is served. It is a temporary
// net.Error, so a tls.Conn passes it on and keeps the part of a record that it has.
var ErrNoInput net.Error = noInput{}

type noInput struct{}

func (noInput) Error() string   { return "the socket has no input" }
func (noInput) Timeout() bool   { return false }
func (noInput) Temporary() bool { return true }

// A Handler reads one socket. Its methods are called one at a time, on any goroutine.
type Handler interface {
	// HandleQuickly runs on a loop when there is input. It returns true if it has read until ErrNoInput and
	// has dealt with all of that. Otherwise Handle is called next.
	HandleQuickly() (done bool)
	// Flush follows a HandleQuickly that was done, once the loop's other ready sockets have had their turn.
	Flush()
	// Handle runs on a goroutine of its own, and may wait. It reads until Read fails. Unless it returns
	// ErrNoInput, End is called next.
	Handle() error
	// End is the last call. From here on Read waits for input again.
	End(error)
}

// A Conn is a *net.TCPConn, or one that reports another TCP address for its peer.
type Conn interface {
	net.Conn
	syscall.Conn
}

// A Socket is a TCP connection that a Group has adopted. It has no deadlines. Close, from any goroutine,
// ends all reads and writes, but only Release frees the descriptor.
type Socket interface {
	net.Conn
	CloseWrite() error
	// TryWrite writes as much as the socket takes at once. It leaves errors for Write to find.
	TryWrite([]byte) (written int)
	// Serve gives the reading to a handler, beginning with a call of Handle on this goroutine.
	Serve(Handler)
	// Release closes the socket for good. Only its reader may call it, once.
	Release()
}
