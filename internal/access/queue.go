package access

import (
	"cmp"
	"context"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	maxWaiting = 1024             // new logins; beyond it, the most demanding one is refused
	maxWait    = 10 * time.Second // for a new login's turn
)

// slowHashes serves the whole process, since old and new policies overlap during a reload.
var slowHashes = newQueue(max(1, runtime.GOMAXPROCS(0)/2), maxWaiting)

// quickHashes may use every processor, but wait here and not in the scheduler, where
// thousands of them would stand ahead of connected clients.
var quickHashes = make(chan struct{}, runtime.GOMAXPROCS(0))

// standing says whether a full queue may refuse a waiter.
type standing uint8

const (
	newcomer  standing = iota
	connected          // refusing would drop a client that did nothing wrong
)

// A queue lets a few hashes run at once. Turns go alternately to the source and to the user
// name that has waited longest for one, so a login is delayed little by a flood unless
// it shares both with it, or the flood is spread over many of both.
type queue struct {
	limit int

	mu        sync.Mutex
	free      int
	turn      uint64
	waiters   []*waiter // oldest first; a scan of them costs far less than a slow hash
	newcomers int
	sources   shares
	names     shares
}

type waiter struct {
	source, name *share
	standing     standing
	admitted     chan bool // gets one answer, when the queue takes the waiter out
}

// A share is what one source or one user name has in the queue.
type share struct {
	key      string
	waiting  int
	lastTurn uint64
}

type shares map[string]*share

func (s shares) take(key string, turn uint64) *share {
	if s[key] == nil {
		s[key] = &share{key: key, lastTurn: turn}
	}
	s[key].waiting++
	return s[key]
}

func (s shares) release(held *share) {
	if held.waiting--; held.waiting == 0 {
		delete(s, held.key)
	}
}

func newQueue(slots, limit int) *queue {
	return &queue{limit: limit, free: slots, sources: make(shares), names: make(shares)}
}

// enter waits for a turn and reports whether it came. If so, the caller must call leave.
func (q *queue) enter(ctx context.Context, source netip.Addr, name string, as standing) bool {
	if ctx.Err() != nil {
		return false
	}
	w := q.add(source, name, as)
	select {
	case admitted := <-w.admitted:
		return admitted
	case <-ctx.Done():
	}
	q.mu.Lock()
	q.answer(w, false)
	q.mu.Unlock()
	if <-w.admitted { // the turn came just as ctx ended
		q.leave()
	}
	return false
}

func (q *queue) add(source netip.Addr, name string, as standing) *waiter {
	key := sourceKey(source)
	q.mu.Lock()
	defer q.mu.Unlock()
	w := &waiter{
		source:   q.sources.take(key, q.turn),
		name:     q.names.take(name, q.turn),
		standing: as,
		admitted: make(chan bool, 1),
	}
	q.waiters = append(q.waiters, w)
	if as == newcomer {
		q.newcomers++
	}
	if q.free > 0 {
		q.free--
		q.answer(w, true)
	} else if q.newcomers > q.limit {
		q.answer(q.mostDemanding(), false)
	}
	return w
}

// leave passes the caller's slot on.
func (q *queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiters) == 0 {
		q.free++
		return
	}
	q.turn++
	next := slices.MinFunc(q.waiters, func(a, b *waiter) int {
		bySource := cmp.Compare(a.source.lastTurn, b.source.lastTurn)
		byName := cmp.Compare(a.name.lastTurn, b.name.lastTurn)
		if q.turn%2 == 0 {
			return cmp.Or(bySource, byName)
		}
		return cmp.Or(byName, bySource)
	})
	next.source.lastTurn, next.name.lastTurn = q.turn, q.turn
	q.answer(next, true)
}

// mostDemanding is the latest of the newcomers whose source and name have the most waiting.
func (q *queue) mostDemanding() *waiter {
	var found *waiter
	most := 0
	for _, w := range q.waiters {
		if demand := w.source.waiting + w.name.waiting; w.standing == newcomer && demand >= most {
			found, most = w, demand
		}
	}
	return found
}

// answer takes w out of the queue, unless it has had its answer. q.mu is held.
func (q *queue) answer(w *waiter, admitted bool) {
	i := slices.Index(q.waiters, w)
	if i < 0 {
		return
	}
	q.waiters = slices.Delete(q.waiters, i, i+1)
	q.sources.release(w.source)
	q.names.release(w.name)
	if w.standing == newcomer {
		q.newcomers--
	}
	w.admitted <- admitted
}

// sourceKey counts an IPv6 /64 as one source, because one host can use all of it.
func sourceKey(addr netip.Addr) string {
	if addr = addr.Unmap().WithZone(""); addr.Is6() {
		addr = netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr.String()
}
