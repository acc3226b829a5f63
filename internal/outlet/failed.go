package outlet

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// These bound what one rule keeps of the messages on which its program has failed.
const (
	maxFailed      = 10_000
	maxFailedBytes = 64 << 20
)

// KeepFailed sets aside a message on which the rule's program has failed. Its entry has an Origin, which tells it from one
// that was refused on its way out. Past the bound it is dropped, unless it is being sent again and so has its place already.
func (o *Outlet) KeepFailed(entry storage.Entry, cause string, isResent bool) storage.Ticket {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return 0
	}
	if o.counts.Accepted++; !isResent && (o.aside.len() >= maxFailed || o.aside.queue.Bytes() >= maxFailedBytes) {
		o.drop(message.DropQueueFull, entry.Name, 1)
		return 0
	}
	return o.setAside(entry, cause, "its program has failed") // jq's error can quote the payload
}

// setAside needs mu.
func (o *Outlet) setAside(entry storage.Entry, cause, logged string) storage.Ticket {
	entry.Aside = &storage.Aside{At: time.Now().UnixMilli(), Cause: cause[:min(len(cause), maxCause)]}
	if o.aside.len() == 0 {
		o.log.Warn("setting messages aside; 'vtmq aside' lists them, and a rule that replaces this one has them under its own ID", "id", o.id, "cause", logged[:min(len(logged), maxCause)])
	}
	return o.aside.append(entry)
}

// A Retry routes again a message that KeepFailed has kept. It calls done in the commit that stores the outcome,
// unless it returns an error.
type Retry func(entry *storage.Entry, done func() storage.Ticket) error

// retryFailed gives retry the first message that is set aside.
func (o *Outlet) retryFailed(entry *storage.Entry, retry Retry) error {
	return retry(entry, func() storage.Ticket {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.counts.Accepted-- // it is counted anew if it comes here again
		o.aside.head++
		return o.aside.queue.Advanced()
	})
}

// ID is that of the outlet's rule.
func (o *Outlet) ID() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.id
}
