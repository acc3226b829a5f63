package webhook

import (
	"context"
	"net/http"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wait"
)

// A pushConfig is what a push takes from its rule. The push is restarted if it changes.
type pushConfig struct {
	id, url, secret string
	lineage         uint64
	priority        int
}

// A push is the goroutine that reads one outlet.
type push struct {
	pushConfig
	options  *Options
	outlet   *outlet.Outlet
	endpoint *endpoint
	cancel   context.CancelFunc
	done     chan struct{}
	// recovered ends a backoff early: another push has found that the URL works again.
	recovered chan struct{}

	// These belong to the goroutine.
	keys      [][]byte
	transport *http.Transport
	backoff   retry.Backoff
	outage    retry.Outage
}

func newPush(options *Options, t pushConfig, from *outlet.Outlet, to *endpoint) *push {
	p := &push{
		pushConfig: t, options: options, outlet: from, endpoint: to,
		done: make(chan struct{}), recovered: make(chan struct{}, 1),
		keys: keysOf(t.secret), transport: newTransport(),
		backoff: retry.Backoff{First: 250 * time.Millisecond, Longest: 30 * time.Second},
		outage:  retry.Outage{Log: options.Log.With("id", t.id), Began: "a webhook is failing; its messages wait", Ended: "a webhook works again"},
	}
	to.set(p, working)
	return p
}

func (p *push) start() {
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	go p.run(ctx)
}

func (p *push) stop() {
	p.cancel()
	<-p.done
	p.endpoint.leave(p)
}

func (p *push) run(ctx context.Context) {
	defer close(p.done)
	defer p.transport.CloseIdleConnections()
	p.outlet.Report("")
	for ctx.Err() == nil {
		items, err := p.outlet.Read(ctx, p.outlet.Head())
		if err != nil && ctx.Err() == nil {
			p.backOff(ctx, &failure{cause: err.Error()})
		}
		for _, item := range items {
			p.deliver(ctx, item)
			p.endpoint.notify()
		}
	}
}

// deliver returns once the item is finished, or ctx has ended.
func (p *push) deliver(ctx context.Context, item outlet.Item) {
	for p.endpoint.awaitTurn(ctx, p) {
		if item.Expired() {
			p.outlet.Expired(item)
			return
		}
		switch failed := p.post(ctx, item); {
		case failed == nil:
			p.answered()
			p.outlet.Delivered(item)
			return
		case failed.permanent:
			p.answered()
			p.outlet.SetAside(item, failed.cause)
			return
		case ctx.Err() == nil:
			p.backOff(ctx, failed)
		}
	}
}

func (p *push) answered() {
	if p.outage.End() {
		p.backoff.Reset()
		p.outlet.Report("")
		p.endpoint.recover(p)
	}
}

func (p *push) backOff(ctx context.Context, failed *failure) {
	p.outage.Begin(failed.cause)
	p.outlet.Report(failed.cause)
	if failed.retryAfter > 0 {
		p.endpoint.set(p, toldToWait)
		wait.Sleep(ctx, max(failed.retryAfter, p.backoff.First), nil)
		return
	}
	p.endpoint.set(p, failing)
	wait.Sleep(ctx, p.backoff.Next(), p.recovered)
}
