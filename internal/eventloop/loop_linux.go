//go:build !noeventloop

package eventloop

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxRound is how many sockets a loop reads before it flushes them.
	maxRound = 256
	// A handler that is in the same call at two checks in a row loses the loop.
	checkEvery = 2 * time.Millisecond
	// While this many handlers that have lost the loop are still in that call, the others are likely to wait for
	// the same thing. So each ready socket gets a goroutine at once.
	maxStalled = 2
)

// A loop works in rounds: it waits for sockets with input, has the handler of each read, and then has each flush.
type loop struct {
	epoll   int
	stop    int // an eventfd that close writes to
	stopped chan struct{}

	mu      sync.Mutex
	sockets map[int32]*socket // by descriptor

	// The goroutine that runs the loop owns these, except during a call of a handler.
	spinner        spinner
	events         [maxRound]unix.EpollEvent
	ready, handled []*socket
	read, flushed  int  // how many of those have had their call
	spawned        bool // this round has started a goroutine

	// calls is odd during a call of a handler. Whoever makes it even again runs the loop.
	calls     atomic.Uint64
	stalled   atomic.Int32
	checking  atomic.Bool // the timer is running, as it is only while there are calls
	timer     *time.Timer
	lastCheck uint64 // calls, as check last saw it
}

func newLoop() (_ *loop, err error) {
	l := &loop{sockets: map[int32]*socket{}, stopped: make(chan struct{})}
	if l.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, err
	}
	if l.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return nil, errors.Join(err, unix.Close(l.epoll))
	}
	if err = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, l.stop, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(l.stop)}); err != nil {
		return nil, errors.Join(err, unix.Close(l.epoll), unix.Close(l.stop))
	}
	l.timer = time.AfterFunc(time.Hour, l.check)
	l.timer.Stop()
	return l, nil
}

func (l *loop) close() {
	_, _ = unix.Write(l.stop, []byte{7: 1}) // an eventfd takes any count but the highest
	<-l.stopped
	unix.Close(l.epoll)
	unix.Close(l.stop)
}

// add has the loop told of each change of a socket. Since that is once for each change, a socket needs
// no further system call to pass between the loop and a goroutine.
func (l *loop) add(s *socket) error {
	l.mu.Lock()
	l.sockets[s.fd] = s
	l.mu.Unlock()
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: s.fd}
	return unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, int(s.fd), &event)
}

// remove comes before the descriptor is closed. A late event may reach the next socket with that
// descriptor, which then only tries a read or write in vain.
func (l *loop) remove(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sockets, s.fd)
}

// run goes on from where the round is, until the loop is closed or has passed to another goroutine.
func (l *loop) run() {
	for {
		switch {
		case l.read < len(l.ready):
			if l.read++; !l.handle(l.ready[l.read-1]) {
				return
			}
		case l.flushed < len(l.handled):
			if l.flushed++; !l.flush(l.handled[l.flushed-1]) {
				return
			}
		case !l.nextRound():
			close(l.stopped)
			return
		}
	}
}

// handle and flush report whether this goroutine still runs the loop.
func (l *loop) handle(s *socket) bool {
	if l.stalled.Load() >= maxStalled {
		l.spawn(s)
		return true
	}
	call := l.beginCall()
	switch done := s.handler.HandleQuickly(); {
	case !l.endCall(call):
		s.serve()
		return false
	case done:
		l.handled = append(l.handled, s)
	default:
		l.spawn(s)
	}
	return true
}

func (l *loop) flush(s *socket) bool {
	call := l.beginCall()
	if s.handler.Flush(); !l.endCall(call) {
		s.serve()
		return false
	}
	if !s.park() {
		l.spawn(s)
	}
	return true
}

func (l *loop) spawn(s *socket) {
	l.spawned = true
	go s.serve()
}

// nextRound waits for sockets with input. It returns false once the loop is closed.
func (l *loop) nextRound() bool {
	clear(l.ready)
	clear(l.handled)
	l.ready, l.handled, l.read, l.flushed = l.ready[:0], l.handled[:0], 0, 0
	if l.spawned {
		l.spawned = false
		runtime.Gosched() // or those goroutines might have to wait until the runtime takes this processor away
	}
	n, err := l.spinner.wait(l.epoll, l.events[:])
	if errors.Is(err, unix.EINTR) {
		return true
	} else if err != nil {
		panic(fmt.Errorf("epoll_wait: %w", err)) // only if another part of the program has closed the descriptor
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range l.events[:n] {
		if event.Fd == int32(l.stop) {
			return false
		}
		if s := l.sockets[event.Fd]; s != nil && s.notify(event.Events) {
			l.ready = append(l.ready, s)
		}
	}
	return true
}

func (l *loop) beginCall() (call uint64) {
	if call = l.calls.Add(1); !l.checking.Load() {
		l.startChecking()
	}
	return call
}

// endCall returns false if the loop has passed to another goroutine meanwhile.
func (l *loop) endCall(call uint64) bool {
	inTime := l.calls.CompareAndSwap(call, call+1)
	if !inTime {
		l.stalled.Add(-1)
	}
	return inTime
}

func (l *loop) startChecking() {
	if l.checking.CompareAndSwap(false, true) {
		l.timer.Reset(checkEvery)
	}
}

// check runs on the timer's goroutine, and takes the loop over if that is still in the same call as last time.
func (l *loop) check() {
	calls := l.calls.Load()
	unchanged := calls == l.lastCheck
	if l.lastCheck = calls; unchanged && calls%2 == 0 {
		if l.checking.Store(false); l.calls.Load() != calls {
			l.startChecking()
		}
		return
	}
	if l.timer.Reset(checkEvery); unchanged && l.calls.CompareAndSwap(calls, calls+1) {
		l.stalled.Add(1)
		l.run()
	}
}
