package link

import (
	"context"
	"sync"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A route is a proxy or bridge with its outlet.
type route struct {
	source *outletHandle
	rule   *virtualtopic.Rule
	filter string // at the remote
}

func (r route) same(other route) bool {
	return r.source == other.source && r.rule.Number == other.rule.Number && r.filter == other.filter && r.receives() == other.receives()
}

func (r route) isProxy() bool { return r.rule.Kind == virtualtopic.Proxy }

// receives reports whether the route needs the remote's messages.
func (r route) receives() bool { return r.rule.Receives() }

// An outletHandle is a link's access to an outlet. It can be closed without waiting for the link's goroutine.
type outletHandle struct {
	remote string
	outlet *outlet.Outlet
	open   context.Context
	cancel context.CancelFunc
	inUse  sync.RWMutex
}

func newOutletHandle(outbound outlet.OutboundRule) *outletHandle {
	h := &outletHandle{remote: outbound.Rule.Remote, outlet: outbound.Outlet}
	h.open, h.cancel = context.WithCancel(context.Background())
	return h
}

// close returns once the outlet is no longer used.
func (h *outletHandle) close() {
	h.cancel()
	h.inUse.Lock()
	defer h.inUse.Unlock()
}

func (h *outletHandle) closed() bool { return h.open.Err() != nil }

// use calls do with the outlet, unless the handle is closed.
func (h *outletHandle) use(do func(*outlet.Outlet)) {
	h.inUse.RLock()
	defer h.inUse.RUnlock()
	if !h.closed() {
		do(h.outlet)
	}
}

func (h *outletHandle) report(trouble string) {
	h.use(func(o *outlet.Outlet) { o.Report(trouble) })
}

// tail is the Seq that the next item will get. Only the link may ask, as it alone moves the head.
func (h *outletHandle) tail() uint64 { return h.outlet.Head() + uint64(h.outlet.Counts().Waiting) }

func (h *outletHandle) read(ctx context.Context, seq uint64) (items []outlet.Item, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.open, cancel)()
	h.use(func(o *outlet.Outlet) { items, err = o.Read(ctx, seq) })
	return items, err
}
