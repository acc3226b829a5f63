package outlet

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A Refused is an item that was set aside.
type Refused struct {
	Item
	storage.Aside
}

func (o *Outlet) asideRange() (head, tail uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.aside.head, o.aside.tail
}

// ListAside returns up to limit of the items that are set aside, oldest first, from seq on.
// next is where to go on, or 0 at the end.
func (o *Outlet) ListAside(seq uint64, limit int) (refused []Refused, next uint64, err error) {
	o.movingMu.Lock()
	defer o.movingMu.Unlock()
	head, tail := o.asideRange()
	if seq = max(seq, head); seq >= tail {
		return nil, 0, nil
	}
	entries, err := o.aside.queue.Read(seq)
	for _, entry := range entries[:min(len(entries), limit)] {
		refused, seq = append(refused, Refused{itemOf(entry, seq), *entry.Aside}), seq+1
	}
	if seq < tail {
		next = seq
	}
	return refused, next, err
}

// Resend puts all that is set aside at the end of the queue, and returns once that is stored.
// It gives retry the messages on which a program has failed.
func (o *Outlet) Resend(retry Retry) (count int, err error) {
	o.movingMu.Lock()
	defer o.movingMu.Unlock()
	// What is refused again meanwhile stays where it is.
	for seq, end := o.asideRange(); seq < end && err == nil; {
		entries, readErr := o.aside.queue.Read(seq)
		if readErr != nil {
			return count, readErr
		}
		entries = entries[:min(uint64(len(entries)), end-seq)]
		for i := 0; i < len(entries) && err == nil; i++ {
			if entry := &entries[i]; entry.Origin == nil {
				o.moveBack(*entry)
			} else {
				err = o.retryFailed(entry, retry)
			}
			if err == nil {
				seq, count = seq+1, count+1
			}
		}
		err = cmp.Or(err, o.store.Wait(o.store.Latest()))
	}
	return count, err
}

func (o *Outlet) moveBack(entry storage.Entry) {
	o.store.BeginAtomic()
	defer o.store.EndAtomic()
	o.mu.Lock()
	defer o.mu.Unlock()
	entry.Aside = nil
	o.append(entry)
	o.aside.advance(1)
}

// DiscardAside deletes up to most of the items that are set aside, oldest first, and returns once that is stored.
func (o *Outlet) DiscardAside(most int64) (count int, err error) {
	o.movingMu.Lock()
	defer o.movingMu.Unlock()
	o.store.BeginAtomic()
	o.mu.Lock()
	if count = int(min(int64(o.aside.len()), most)); count > 0 {
		o.drop(message.DropDiscarded, "", count)
		o.aside.advance(count)
	}
	o.mu.Unlock()
	o.store.EndAtomic()
	return count, o.store.Wait(o.store.Latest())
}
