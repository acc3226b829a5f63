package proxy

import (
	"context"
	"sync"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A route is a proxy rule with its outlet.
type route struct {
	source *outletHandle
	rule   *virtualtopic.Rule
	filter string // at the remote
}

func (r route) same(other route) bool {
	return r.source == other.source && r.rule.Number == other.rule.Number && r.filter == other.filter
}

// An outletHandle is a link's access to an outlet. It can be closed without waiting for the link's goroutine.
type outletHandle struct {
	remote string
	outlet *outlet.Outlet
	open   context.Context
	cancel context.CancelFunc
	inUse  sync.RWMutex
}

func newOutletHandle(outbound outlet.OutboundRule) *outletHandle {
	l := &outletHandle{remote: outbound.Rule.Remote, outlet: outbound.Outlet}
	l.open, l.cancel = context.WithCancel(context.Background())
	return l
}

// close returns once the outlet is no longer used.
func (l *outletHandle) close() {
	l.cancel()
	l.inUse.Lock()
	defer l.inUse.Unlock()
}

func (l *outletHandle) closed() bool { return l.open.Err() != nil }

// use calls do with the outlet, unless the handle is closed.
func (l *outletHandle) use(do func(*outlet.Outlet)) {
	l.inUse.RLock()
	defer l.inUse.RUnlock()
	if !l.closed() {
		do(l.outlet)
	}
}

func (l *outletHandle) report(trouble string) {
	l.use(func(o *outlet.Outlet) { o.Report(trouble) })
}

// tail is the Seq that the next item will get. Only the link may ask, as it alone moves the head.
func (l *outletHandle) tail() uint64 { return l.outlet.Head() + uint64(l.outlet.Counts().Waiting) }

func (l *outletHandle) read(ctx context.Context, seq uint64) (items []outlet.Item, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()
	l.use(func(o *outlet.Outlet) { items, err = o.Read(ctx, seq) })
	return items, err
}
