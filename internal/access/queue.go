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
	maxWaiting = 1024             // new logins; beyond it, one from the busiest source and user name is refused
	maxWait    = 10 * time.Second // for a new login's turn
)

// slowHashes serves the whole process, since old and new policies overlap during a reload.
var slowHashes = newQueue(max(1, runtime.GOMAXPROCS(0)/2), maxWaiting)

// quickHashes may use every processor, but wait here and not in the scheduler, where
// thousands of them would stand ahead of connected clients.
var quickHashes = make(chan struct{}, runtime.GOMAXPROCS(0))

// A loginKind says whether a full queue may refuse a login.
type loginKind uint8

const (
	newLogin loginKind = iota
	renewal            // the check of a connected client after a reload, which is never refused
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
	newLogins int
	sources   usageByKey
	names     usageByKey
}

type waiter struct {
	source, name *usage
	kind         loginKind
	admitted     chan bool // gets one answer, when the queue takes the waiter out
}

// A usage counts the waiters of one source address or one user name.
type usage struct {
	key      string
	waiting  int
	lastTurn uint64
}

type usageByKey map[string]*usage

func (s usageByKey) take(key string, turn uint64) *usage {
	if s[key] == nil {
		s[key] = &usage{key: key, lastTurn: turn}
	}
	s[key].waiting++
	return s[key]
}

func (s usageByKey) release(held *usage) {
	if held.waiting--; held.waiting == 0 {
		delete(s, held.key)
	}
}

func newQueue(slots, limit int) *queue {
	return &queue{limit: limit, free: slots, sources: make(usageByKey), names: make(usageByKey)}
}

// takeTurn waits until a hash may be computed: in the queue if it is slow, and otherwise for any processor.
func (q *queue) takeTurn(ctx context.Context, slow bool, source netip.Addr, name string, kind loginKind) (release func(), ok bool) {
	if slow {
		return q.release, q.acquire(ctx, source, name, kind)
	}
	select {
	case quickHashes <- struct{}{}:
		return func() { <-quickHashes }, true
	case <-ctx.Done():
		return nil, false
	}
}

// acquire waits for a turn and reports whether it came. If so, the caller must call release.
func (q *queue) acquire(ctx context.Context, source netip.Addr, name string, kind loginKind) bool {
	if ctx.Err() != nil {
		return false
	}
	w := q.add(source, name, kind)
	select {
	case admitted := <-w.admitted:
		return admitted
	case <-ctx.Done():
	}
	q.mu.Lock()
	q.answer(w, false)
	q.mu.Unlock()
	if <-w.admitted { // the turn came just as ctx ended
		q.release()
	}
	return false
}

func (q *queue) add(source netip.Addr, name string, kind loginKind) *waiter {
	key := sourceKey(source)
	q.mu.Lock()
	defer q.mu.Unlock()
	w := &waiter{
		source:   q.sources.take(key, q.turn),
		name:     q.names.take(name, q.turn),
		kind:     kind,
		admitted: make(chan bool, 1),
	}
	q.waiters = append(q.waiters, w)
	if kind == newLogin {
		q.newLogins++
	}
	if q.free > 0 {
		q.free--
		q.answer(w, true)
	} else if q.newLogins > q.limit {
		q.answer(q.busiestNewLogin(), false)
	}
	return w
}

// release passes the caller's slot on.
func (q *queue) release() {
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

// busiestNewLogin is the latest of the new logins whose source and name have the most waiters.
func (q *queue) busiestNewLogin() *waiter {
	var found *waiter
	most := 0
	for _, w := range q.waiters {
		if waiting := w.source.waiting + w.name.waiting; w.kind == newLogin && waiting >= most {
			found, most = w, waiting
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
	if w.kind == newLogin {
		q.newLogins--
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
