//go:build !unix

package hooks

import "syscall"

// nonblockingWriter is nil where sockets have no such write: a goroutine does all writing.
func nonblockingWriter(syscall.Conn) func([]byte) int { return nil }
