package push

import (
	"context"
	"sync"

	"github.com/vtmq/vtmq/internal/wait"
)

// A pushState is how a push's last attempt went.
type pushState uint8

const (
	working pushState = iota
	failing
	toldToWait
)

// An endpoint is a URL with the pushes that deliver to it. Priority orders the pushes of one endpoint.
type endpoint struct {
	pushes  map[*push]pushState
	changed *sync.Cond // its lock guards pushes
}

func (r *endpoint) set(p *push, s pushState) {
	r.change(func() { r.pushes[p] = s })
}

func (r *endpoint) leave(p *push) {
	r.change(func() { delete(r.pushes, p) })
}

// recover makes the failing pushes of a higher priority retry at once. After an outage it is then priority
// that decides which goes first, and not whose backoff ends first.
func (r *endpoint) recover(p *push) {
	r.change(func() {
		r.pushes[p] = working
		for other, s := range r.pushes {
			if s == failing && other.rule.Priority > p.rule.Priority {
				r.pushes[other] = working
				for _, l := range other.lanes {
					wait.Wake(l.recovered)
				}
			}
		}
	})
}

// notify is called when a push has finished an item, which may have been its last.
func (r *endpoint) notify() { r.change(func() {}) }

func (r *endpoint) change(apply func()) {
	r.changed.L.Lock()
	defer r.changed.L.Unlock()
	apply()
	r.changed.Broadcast()
}

// awaitTurn waits until no working push of a higher priority has messages waiting. It returns false if ctx ends first.
func (r *endpoint) awaitTurn(ctx context.Context, p *push) bool {
	r.changed.L.Lock()
	defer r.changed.L.Unlock()
	return wait.Until(ctx, r.changed, func() bool {
		for other, s := range r.pushes {
			if other.rule.Priority > p.rule.Priority && s == working && other.outlet.Counts().Waiting > 0 {
				return false
			}
		}
		return true
	}) == nil
}
