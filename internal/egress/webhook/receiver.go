package webhook

import (
	"context"
	"sync"

	"github.com/vtmq/vtmq/internal/egress/retry"
)

// A standing is how a push's last request went.
type standing uint8

const (
	working standing = iota
	failing
	toldToWait
)

// A receiver is the pushes that share a URL, among which priority counts.
type receiver struct {
	mu      sync.Mutex
	pushes  map[*push]standing
	changed chan struct{} // closed by the next change; nil while nobody waits
}

func (r *receiver) set(p *push, s standing) {
	r.change(func() { r.pushes[p] = s })
}

func (r *receiver) leave(p *push) {
	r.change(func() { delete(r.pushes, p) })
}

// recover has those of a higher priority try again at once, so that after an outage it is priority that
// decides who goes first, and not whose backoff ends first.
func (r *receiver) recover(p *push) {
	r.change(func() {
		r.pushes[p] = working
		for other, s := range r.pushes {
			if s == failing && other.priority > p.priority {
				r.pushes[other] = working
				retry.Nudge(other.recovered)
			}
		}
	})
}

// announce is called when a push has finished an item, which may have been its last.
func (r *receiver) announce() { r.change(func() {}) }

func (r *receiver) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// giveWay waits until it is p's turn, and returns false if ctx ends first.
func (r *receiver) giveWay(ctx context.Context, p *push) bool {
	for ctx.Err() == nil {
		changed := r.outranked(p)
		if changed == nil {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// outranked returns nil unless a working push of a higher priority has messages waiting.
func (r *receiver) outranked(p *push) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	for other, s := range r.pushes {
		if other.priority > p.priority && s == working && other.outlet.Counts().Waiting > 0 {
			if r.changed == nil {
				r.changed = make(chan struct{})
			}
			return r.changed
		}
	}
	return nil
}
