package hooks

import "time"

// closeCheck is how soon a paused connection notices that it is being closed.
const closeCheck = 100 * time.Millisecond

// Pace implements broker.Pacer.
func (o *outbox) Pace(pause time.Duration, _ int) {
	if pause > 0 {
		pause += time.Since(o.server.epoch)
	}
	o.pausedUntil.Store(int64(pause))
}

// awaitPause leaves the client unread for as long as its quota asks. It is not silent meanwhile, so its keepalive does not run out.
func (c *conn) awaitPause() {
	c.flush()
	c.waitingSince.Store(0)
	for !c.out.closing.Load() {
		until := c.out.pausedUntil.Load()
		left := time.Duration(until) - time.Since(c.server.epoch)
		if left <= 0 && c.out.pausedUntil.CompareAndSwap(until, 0) {
			return
		}
		time.Sleep(min(left, closeCheck))
	}
}
