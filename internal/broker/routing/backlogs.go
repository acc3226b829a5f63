package routing

import (
	"context"
	"maps"
	"time"

	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Backlog is the queue of a split, or the outlet of a push or proxy. A rule that maps, or once did, has an
// outlet too, for what it sets aside. A record rule has its recording, and other rules have none of these.
type Backlog struct {
	Split     *sharegroup.Queue
	Outlet    *outlet.Outlet
	Recording *storage.Recording
}

// A BacklogState is a Backlog as operators see it.
type BacklogState struct {
	message.Counts
	// Trouble says why a push or proxy is not getting messages out, or what else it cannot do.
	Trouble string `json:"trouble,omitempty"`
}

// State is nil if there is no backlog, and for a recording.
func (b Backlog) State() *BacklogState {
	switch {
	case b.Split != nil:
		return &BacklogState{Counts: b.Split.Counters.Counts()}
	case b.Outlet != nil:
		return &BacklogState{b.Outlet.Counts(), b.Outlet.Trouble()}
	}
	return nil
}

// Len is how many messages would be lost with the rule. What a connected member of a split has stays its own.
func (b Backlog) Len() int64 {
	switch {
	case b.Split != nil:
		return int64(b.Split.Backlog())
	case b.Outlet != nil:
		counts := b.Outlet.Counts()
		return counts.Waiting + counts.SetAside
	case b.Recording != nil:
		return b.Recording.Summary().Messages
	}
	return 0
}

// Backlog returns that of a rule, and of all that have replaced it or will.
func (r *Router) Backlog(rule *virtualtopic.Rule) Backlog {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.splits[rule.Lineage]; s != nil {
		return Backlog{Split: s.queue}
	}
	return Backlog{Outlet: r.outlets[rule.Lineage], Recording: r.recordings[rule.Lineage]}
}

// HasOutlet reports whether the rules of a lineage have one.
func (r *Router) HasOutlet(lineage uint64) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.outlets[lineage] != nil
}

// BacklogRules lists the rules of the kinds that have one.
func (r *Router) BacklogRules() []*virtualtopic.Rule {
	r.mu.RLock()
	defer r.mu.RUnlock()
	rules := append(r.rules.OutboundRules(), r.rules.RecordRules()...)
	for _, s := range r.splits {
		rules = append(rules, s.rule)
	}
	return rules
}

// HasBacklogs reports whether any rule has one.
func (r *Router) HasBacklogs() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.splits)+len(r.outlets) > 0
}

// AddOutlet gives a rule its outlet, before the rule is in force.
func (r *Router) AddOutlet(rule *virtualtopic.Rule, o *outlet.Outlet) {
	r.mu.Lock()
	defer r.unlock()
	r.outlets[rule.Lineage] = o
}

// RemoveBacklog forgets that of a rule which has ended.
func (r *Router) RemoveBacklog(rule *virtualtopic.Rule) {
	r.mu.Lock()
	defer r.unlock()
	delete(r.splits, rule.Lineage)
	delete(r.outlets, rule.Lineage)
	delete(r.recordings, rule.Lineage)
	r.endBarrier(rule.Lineage)
}

// QueueRetained queues a retained value for a proxy or bridge, in the shape that it is to send.
func (r *Router) QueueRetained(target virtualtopic.PushTarget, body *storage.Body) {
	if to := r.Backlog(target.Rule).Outlet; to != nil && !body.Expired() {
		to.Append(storage.Entry{Envelope: message.Envelope{Name: target.Name, Retain: true}, Body: body, Stamp: r.shared.Stamp()})
	}
}

// barrierTimeout bounds the pause at a drainBarrier.
const barrierTimeout = 5 * time.Second

// A drainBarrier pauses the publishers on the topics of a removed proxy, while its last messages
// are on their way back from the remote. So nothing local overtakes those.
type drainBarrier struct {
	proxy *virtualtopic.Rule
	done  <-chan struct{}
	end   context.CancelFunc
}

// setBarrier gives a draining proxy its barrier, and ends that of the rule before it. mu is held for writing.
func (r *Router) setBarrier(proxy *virtualtopic.Rule) {
	r.endBarrier(proxy.Lineage)
	if proxy.Draining {
		ctx, end := context.WithTimeout(context.Background(), barrierTimeout)
		r.barriers[proxy.Lineage] = drainBarrier{proxy, ctx.Done(), end}
	}
}

func (r *Router) endBarrier(lineage uint64) {
	if b, ok := r.barriers[lineage]; ok {
		b.end()
		delete(r.barriers, lineage)
	}
}

// HasBarriers reports whether publishers may be waiting for a proxy to drain.
func (r *Router) HasBarriers() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.barriers) > 0
}

// ReviewBarriers ends those that have timed out, and those whose proxy will not drain however long publishers wait.
func (r *Router) ReviewBarriers() {
	r.mu.RLock()
	barriers, outlets := maps.Clone(r.barriers), maps.Clone(r.outlets)
	r.mu.RUnlock()
	for lineage, b := range barriers {
		select {
		case <-b.done:
		default:
			if o := outlets[lineage]; !o.Stalled() && o.Counts().SetAside == 0 {
				continue
			}
		}
		r.mu.Lock()
		if r.barriers[lineage].done == b.done {
			r.endBarrier(lineage)
		}
		r.unlock()
	}
}
