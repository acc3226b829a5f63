package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// A push reads no further while it holds this many bytes, or twice what its lanes can send at once.
	maxWindowBytes = 4 << 20
	// lookahead is how many messages each further lane adds to that, to find other topics behind a busy one.
	lookahead = 256

	firstRetry, longestRetry = 250 * time.Millisecond, 30 * time.Second
)

// A push delivers one outlet. One goroutine reads that, one makes each attempt, and the one in run owns all that changes.
type push struct {
	rule     *virtualtopic.Rule
	outlet   *outlet.Outlet
	to       Destination
	endpoint *endpoint
	timeout  time.Duration
	cancel   context.CancelFunc
	running  sync.WaitGroup

	lanes []*lane
	// window has the messages that were read and are not finished, in order.
	window      []*Message
	windowBytes int
	// topics has those with messages in a lane. A topic stays in its lane, which keeps its order.
	topics map[string]topicPlace
	outage retry.Outage
}

type topicPlace struct {
	lane     *lane
	messages int
}

// A result is how a lane's attempt has ended.
type result struct {
	lane *lane
	// sent is set if the destination was asked.
	sent bool
	err  error
}

func newPush(options *Options, from outlet.OutboundRule, at *endpoint) *push {
	p := &push{
		rule: from.Rule, outlet: from.Outlet, to: options.Open(from.Rule), endpoint: at, timeout: options.Timeout, topics: map[string]topicPlace{},
		outage: retry.Outage{Log: options.Log.With("id", from.Rule.ID()), Began: "a push is failing; its messages wait", Ended: "a push works again"},
	}
	for range max(1, p.rule.PushOptions().Concurrency) {
		p.lanes = append(p.lanes, &lane{backoff: retry.Backoff{First: firstRetry, Longest: longestRetry}, recovered: make(chan struct{}, 1)})
	}
	at.set(p, working)
	return p
}

func (p *push) start() {
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	p.outlet.Report("")
	read := make(chan []outlet.Item)
	p.running.Go(func() { p.read(ctx, read) })
	p.running.Go(func() { p.run(ctx, read) })
}

func (p *push) stop() {
	p.cancel()
	p.running.Wait()
	p.to.Close()
	p.endpoint.leave(p)
}

func (p *push) read(ctx context.Context, into chan<- []outlet.Item) {
	backoff, failed := retry.Backoff{First: firstRetry, Longest: longestRetry}, false
	for seq := p.outlet.Head(); ctx.Err() == nil; {
		items, err := p.outlet.Read(ctx, seq)
		if err != nil {
			if failed = ctx.Err() == nil; failed {
				p.outage.Log.Warn("a push cannot read its queue; its messages wait", "cause", err)
				p.outlet.Report(err.Error())
				p.endpoint.set(p, failing)
				wait.Sleep(ctx, backoff.Next(), nil)
			}
			continue
		}
		if failed {
			failed = false
			backoff.Reset()
			p.outlet.Report("")
			p.endpoint.set(p, working)
		}
		select {
		case into <- items:
			seq += uint64(len(items))
		case <-ctx.Done():
		}
	}
}

// run returns once ctx has ended and the attempts under way have been accounted for.
func (p *push) run(ctx context.Context, read <-chan []outlet.Item) {
	results, busy := make(chan result), 0
	for ctx.Err() == nil {
		for _, l := range p.lanes {
			if !l.busy && l.load > 0 {
				l.busy, busy = true, busy+1
				batch := l.nextBatch(p.to.BatchSize())
				go func() { results <- p.attempt(ctx, l, batch) }()
			}
		}
		more := read
		if p.windowBytes >= maxWindowBytes || len(p.window) >= 2*p.to.BatchSize()*len(p.lanes)+lookahead*(len(p.lanes)-1) {
			more = nil
		}
		select {
		case items := <-more:
			p.add(items)
		case r := <-results:
			busy--
			p.settle(r)
		case <-ctx.Done():
		}
	}
	for range busy {
		p.settle(<-results)
	}
}

func (p *push) add(items []outlet.Item) {
	messages := make([]Message, len(items))
	for i, item := range items {
		m, place := &messages[i], p.topics[item.Name]
		m.Item = item
		if place.messages++; place.lane == nil {
			place.lane = slices.MinFunc(p.lanes, func(a, b *lane) int { return cmp.Compare(a.load, b.load) })
		}
		p.topics[item.Name] = place
		place.lane.waiting, place.lane.load = append(place.lane.waiting, m), place.lane.load+1
		p.window, p.windowBytes = append(p.window, m), p.windowBytes+sizeOf(m)
	}
}

// attempt waits out the lane's last failure, and sends a batch once. Meanwhile the lane's backoff is its own, and the failure stays as it is.
func (p *push) attempt(ctx context.Context, l *lane, batch []*Message) result {
	if !p.awaitRetry(ctx, l) || !p.endpoint.awaitTurn(ctx, p) {
		return result{lane: l}
	}
	live := make([]*Message, 0, len(batch))
	for _, m := range batch {
		if m.Expired() {
			m.outcome = expired
		} else {
			live = append(live, m)
		}
	}
	if len(live) == 0 {
		return result{lane: l}
	}
	bounded, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	err := p.to.Send(bounded, live)
	switch _, isRefusal := errors.AsType[*Refusal](err); {
	case err == nil, isRefusal:
	case ctx.Err() != nil:
		return result{lane: l}
	case bounded.Err() != nil:
		err = fmt.Errorf("no answer within %s", p.timeout)
	}
	return result{l, true, err}
}

func (p *push) awaitRetry(ctx context.Context, l *lane) bool {
	if postponed, ok := errors.AsType[*Postponement](l.failure); ok {
		return wait.Sleep(ctx, max(postponed.Wait, firstRetry), nil)
	}
	return l.failure == nil || wait.Sleep(ctx, l.backoff.Next(), l.recovered)
}

// settle takes in the result of an attempt.
func (p *push) settle(r result) {
	l := r.lane
	refusal, isRefusal := errors.AsType[*Refusal](r.err)
	left := p.withoutDecided(l, l.batches[0])
	switch {
	case !isRefusal:
		l.replaceBatch(left)
	case len(left) == 1:
		left[0].Refuse(refusal)
		l.replaceBatch(p.withoutDecided(l, left))
	default:
		l.replaceBatch(left[:len(left)/2], left[len(left)/2:])
	}
	p.finish()
	if isRefusal {
		r.err = nil // the destination works
	}
	if l.busy, l.failure = false, r.err; r.sent {
		p.report(l)
	}
}

// withoutDecided takes the messages that have an outcome out of a lane's batch.
func (p *push) withoutDecided(l *lane, batch []*Message) []*Message {
	return slices.DeleteFunc(batch, func(m *Message) bool {
		if m.settled = m.outcome != undecided; m.settled {
			l.load--
			if place := p.topics[m.Name]; place.messages > 1 {
				p.topics[m.Name] = topicPlace{l, place.messages - 1}
			} else {
				delete(p.topics, m.Name)
			}
		}
		return m.settled
	})
}

// finish takes the settled messages off the front of the queue.
func (p *push) finish() {
	for len(p.window) > 0 && p.window[0].settled {
		m := p.window[0]
		switch m.outcome {
		case delivered:
			p.outlet.Delivered(m.Item)
		case refused:
			p.outlet.SetAsideWithDetail(m.Item, m.refusal.Cause, m.refusal.Detail)
		default:
			p.outlet.Expired(m.Item)
		}
		p.window[0], p.window, p.windowBytes = nil, p.window[1:], p.windowBytes-sizeOf(m)
	}
	p.endpoint.notify()
}

// report tells how a lane's attempt went. The push has trouble for as long as any of its lanes does.
func (p *push) report(l *lane) {
	if failure := l.failure; failure != nil {
		p.outage.Begin(failure.Error())
		p.outlet.Report(failure.Error())
		if _, postponed := errors.AsType[*Postponement](failure); postponed {
			p.endpoint.set(p, toldToWait)
		} else {
			p.endpoint.set(p, failing)
		}
		return
	}
	l.backoff.Reset()
	if !slices.ContainsFunc(p.lanes, func(l *lane) bool { return l.failure != nil }) && p.outage.End() {
		p.outlet.Report("")
		p.endpoint.recover(p)
	}
}
