//go:build unix

package harness

import (
	"cmp"
	"syscall"
	"testing"
)

// Freeze stops a child process until SIGCONT. Unlike the bare signal, it returns only once all its threads stand still.
func Freeze(t testing.TB, pid int) {
	t.Helper()
	err := syscall.Kill(pid, syscall.SIGSTOP)
	_, waitErr := syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)
	if err := cmp.Or(err, waitErr); err != nil {
		t.Fatalf("freeze process %d: %v", pid, err)
	}
}
