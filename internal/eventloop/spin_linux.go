//go:build !noeventloop

package eventloop

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxSpin is how long a loop looks for the next input of a conversation before it sleeps.
	maxSpin = 150 * time.Microsecond
	// A spin that overruns has lost the processor to another program. There is then none for this many times the overrun.
	spinBackoff = 50
)

// A spinner keeps a loop awake while one or two sockets alone have input in quick succession, as with requests and
// their answers. Waking a thread takes longer than all the rest of such a message's way. Many sockets never make it spin.
type spinner struct {
	recent    [2]int32 // the sockets of the latest rounds that had only one
	wanted    bool
	notBefore time.Time
}

// wait is epoll_wait with no timeout.
func (s *spinner) wait(epoll int, events []unix.EpollEvent) (n int, err error) {
	began := time.Now()
	if s.wanted && began.After(s.notBefore) {
		var spun time.Duration
		for ; n <= 0 && spun < maxSpin; spun = time.Since(began) {
			// The peer may be waiting for this very processor. Neither call blocks, and an error reads as no event.
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			ready, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
			n = int(ready)
		}
		s.notBefore = began.Add(spinBackoff * (spun - maxSpin))
	}
	if n <= 0 {
		n, err = unix.EpollWait(epoll, events, -1)
	}
	if s.wanted = false; n == 1 {
		fd := events[0].Fd
		s.wanted = (fd == s.recent[0] || fd == s.recent[1]) && time.Since(began) < maxSpin
		s.recent = [2]int32{fd, s.recent[0]}
	}
	return n, err
}
