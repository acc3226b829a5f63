//go:build unix

package hooks

import "syscall"

// nonblockingWriter lets a publisher write to a subscriber's socket itself, which saves
// waking a goroutine. Errors are left for the blocking write of the rest to find.
func nonblockingWriter(socket syscall.Conn) func([]byte) int {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	// One write runs at a time, so these serve every call and nothing is allocated.
	var data []byte
	var written int
	write := func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, written = p, 0
		_ = raw.Write(write)
		data = nil
		return max(written, 0)
	}
}
