//go:build !unix

package hooks

import "net"

// nonblockingWriter is nil where sockets have no such write: a goroutine does all writing.
func nonblockingWriter(*net.TCPConn) func([]byte) int { return nil }
