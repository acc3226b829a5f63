// Package outlet is the queue on disk of one push or proxy, and what that has set aside.
//
// Publishers append and never wait for the reader. One reader takes the messages in order
// and finishes each in turn. After a crash, it gets again those finished in the last few milliseconds.
package outlet

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// EchoSlack lets the largest message come back from a remote under a longer name, and with a subscription ID.
	EchoSlack = 1024
	// maxCause is where the reason for setting a message aside is cut off.
	maxCause = 512
	// returnTimeout is how long a removed proxy waits for the remote to send its messages back, while none comes.
	returnTimeout = 3 * time.Second
)

// A Store is the part of the broker's store that outlets use.
type Store interface {
	storage.Commits
	storage.RuleState
	NewID() uint64
	OpenQueue(id uint64, reader storage.Reader) storage.Queue
}

// An OutboundRule is a push or proxy in force, with its queue. A rule that replaces another keeps the queue.
type OutboundRule struct {
	Rule   *virtualtopic.Rule
	Outlet *Outlet
}

// An Item is a message in an outlet.
type Item struct {
	// Seq is the item's place in the queue, and Stamp stays with it even if it is set aside and sent again.
	Seq, Stamp uint64
	// Name is the topic, as the rule matched it.
	Name string
	*message.Message
	// ExistingRetained is set for a retained value that was queued for the remote, though nobody had just
	// published it.
	ExistingRetained bool
	// Arrival is for a push.
	Arrival storage.Arrival

	body *storage.Body
}

// Options are what an Outlet is made from.
type Options struct {
	Store Store
	Drops *message.Drops
	Log   *slog.Logger
	// Counts is what the rule had counted when it was last saved.
	Counts storage.RuleCounts
	// Subqueues are the rule's queues that the store holds.
	Subqueues []storage.StoredSubqueue
	// LosesEcho, if set, says why this broker will not take a delivered item when it comes back.
	LosesEcho func(Item) (reason message.Drop, lost bool)
}

// An Outlet is safe for use by several goroutines.
type Outlet struct {
	store     Store
	drops     *message.Drops
	log       *slog.Logger
	losesEcho func(Item) (message.Drop, bool)

	movingMu sync.Mutex // held while what was set aside is read, to list or move it

	mu                 sync.Mutex // taken after the store's BeginAtomic
	main, aside        cursorQueue
	counts             message.Counts // Waiting and SetAside are not kept here
	closed             bool
	appended           sync.Cond
	series, lastNumber uint64 // for the Arrival of each message
	id, trouble        string
	limitation         string
	returnsUntil       time.Time
}

// A cursorQueue is a stored queue with its reader's position. The entries from head up to tail are unfinished.
type cursorQueue struct {
	mu         *sync.Mutex
	record     storage.Subqueue
	queue      storage.Queue
	head, tail uint64
	counts     *message.Counts // saved with the progress of the main queue; nil for the queue of what is set aside
}

// Progress implements storage.Reader.
func (r *cursorQueue) Progress() storage.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	progress := storage.Progress{Next: r.head}
	if r.counts != nil {
		progress.Delivered, progress.Dropped = r.counts.Delivered, r.counts.Dropped
	}
	return progress
}

func (r *cursorQueue) len() int { return int(r.tail - r.head) }

func (r *cursorQueue) append(entry storage.Entry) storage.Ticket {
	r.tail++
	return r.queue.Append(entry)
}

func (r *cursorQueue) advance(count int) {
	r.head += uint64(count)
	r.queue.Advanced()
}

// Open makes a rule's outlet, or opens it again.
func Open(options Options) *Outlet {
	o := &Outlet{store: options.Store, drops: options.Drops, log: options.Log, losesEcho: options.LosesEcho}
	o.appended.L, o.series = &o.mu, rand.Uint64()>>1 //nolint:gosec // it must be unique, not secret
	o.mu.Lock()
	defer o.mu.Unlock()
	o.counts = message.Counts{Delivered: options.Counts.Delivered, Dropped: options.Counts.Dropped}
	for _, r := range []*cursorQueue{&o.main, &o.aside} {
		*r = cursorQueue{mu: &o.mu, head: 1, record: storage.Subqueue{Owner: storage.Owner{Lineage: options.Counts.Lineage}, Aside: r == &o.aside}}
		for _, stored := range options.Subqueues {
			if stored.Aside == r.record.Aside {
				r.record, r.head = stored.Subqueue, stored.Progress.Next
				o.counts.Delivered = max(o.counts.Delivered, stored.Progress.Delivered)
				o.counts.Dropped = max(o.counts.Dropped, stored.Progress.Dropped)
			}
		}
		if r.record.ID == 0 {
			r.record.ID = o.store.NewID()
			o.store.SaveSubqueue(r.record)
		}
		r.queue = o.store.OpenQueue(r.record.ID, r)
		r.tail = r.queue.Tail()
	}
	o.main.counts = &o.counts
	o.counts.Accepted = o.counts.Delivered + o.counts.Dropped + int64(o.main.len()+o.aside.len())
	return o
}

// SetID names the rule that the outlet now serves, for the log and the record of drops.
func (o *Outlet) SetID(id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id != o.id {
		o.id, o.trouble, o.limitation = id, "", ""
	}
}

// Append queues a message, unless the outlet is closed. An entry with Retain set becomes an item with
// ExistingRetained. One with an Arrival gets its Series and Number here.
func (o *Outlet) Append(entry storage.Entry) (_ storage.Ticket, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return 0, false
	}
	o.counts.Accepted++
	if entry.Arrival != nil {
		o.lastNumber++
		entry.Arrival.Series, entry.Arrival.Number = o.series, o.lastNumber
	}
	return o.append(entry), true
}

func (o *Outlet) append(entry storage.Entry) storage.Ticket {
	o.appended.Broadcast()
	return o.main.append(entry)
}

// Refuse counts a message that was for this outlet, and could not be queued.
func (o *Outlet) Refuse(reason message.Drop, name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.counts.Accepted++
	o.drop(reason, name, 1)
}

func (o *Outlet) drop(reason message.Drop, name string, count int) {
	o.counts.Dropped += int64(count)
	o.drops.Add(reason, o.id, name, count)
	if reason != message.DropStoreFull { // that count waits for the next write
		o.main.queue.Advanced()
	}
}

// Head is the Seq of the first item that is not finished.
func (o *Outlet) Head() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.main.head
}

// Read returns at least one item, from seq on, and waits for one if need be. seq is at least
// Head. Only what is on disk is returned, so no crash undoes a message that has gone out.
func (o *Outlet) Read(ctx context.Context, seq uint64) ([]Item, error) {
	o.mu.Lock()
	err := wait.Until(ctx, &o.appended, func() bool { return seq < o.main.tail })
	if o.mu.Unlock(); err != nil {
		return nil, err
	}
	entries, err := o.main.queue.Read(seq)
	items := make([]Item, len(entries))
	for i, entry := range entries {
		items[i] = itemOf(entry, seq+uint64(i))
	}
	return items, err
}

func itemOf(entry storage.Entry, seq uint64) Item {
	item := Item{Seq: seq, Stamp: entry.Stamp, Name: entry.Name, Message: &entry.Body.Message, ExistingRetained: entry.Retain, body: entry.Body}
	// An entry of format 1 or 2 has no Arrival. Its stamp is a count that began at the nanosecond in which its broker started.
	if item.Arrival.Number = entry.Stamp; entry.Arrival != nil {
		item.Arrival = *entry.Arrival
	}
	return item
}

// Delivered finishes an item. Like Expired and SetAside, it does nothing unless the item is at Head.
func (o *Outlet) Delivered(item Item) {
	o.finish(item, func() {
		if o.counts.Delivered++; o.losesEcho == nil {
			return
		}
		if reason, lost := o.losesEcho(item); lost {
			o.drops.Add(reason, o.id, item.Name, 1)
		}
	})
}

// Expired finishes an item whose Message Expiry Interval has passed, or that could not be read.
func (o *Outlet) Expired(item Item) {
	o.finish(item, func() { o.drop(item.body.ExpiryReason(), item.Name, 1) })
}

// SetAside finishes an item that was refused for good, and keeps it. The cause is shown to operators.
func (o *Outlet) SetAside(item Item, cause string) { o.SetAsideWithDetail(item, cause, "") }

// SetAsideWithDetail is SetAside with more words, which stay out of the log because they may quote the payload.
func (o *Outlet) SetAsideWithDetail(item Item, cause, detail string) {
	entry := storage.Entry{Envelope: message.Envelope{Name: item.Name}, Body: item.body, Stamp: item.Stamp}
	if item.Arrival.Series != 0 {
		entry.Arrival = new(item.Arrival)
	}
	o.store.BeginAtomic()
	defer o.store.EndAtomic()
	o.finish(item, func() { o.setAside(entry, strings.TrimSuffix(cause+": "+detail, ": "), cause) })
}

func (o *Outlet) finish(item Item, count func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed && item.Seq == o.main.head {
		count()
		o.main.advance(1)
	}
}

// Report says why messages are not going out, for operators to see. The empty text means that they are.
func (o *Outlet) Report(trouble string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trouble = trouble[:min(len(trouble), maxCause)]
}

// ReportLimitation says what cannot be done though messages go out.
func (o *Outlet) ReportLimitation(limitation string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limitation = limitation[:min(len(limitation), maxCause)]
}

// Trouble is why messages are not going out, or else the limitation.
func (o *Outlet) Trouble() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return cmp.Or(o.trouble, o.limitation)
}

// Stalled reports whether messages are not going out.
func (o *Outlet) Stalled() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.trouble != ""
}

// Counts says what has become of the messages.
func (o *Outlet) Counts() message.Counts {
	o.mu.Lock()
	defer o.mu.Unlock()
	counts := o.counts
	counts.Waiting, counts.SetAside = int64(o.main.len()), int64(o.aside.len())
	return counts
}

// StoredBytes is about how large the messages are that wait or are set aside.
func (o *Outlet) StoredBytes() int64 { return o.main.queue.Bytes() + o.aside.queue.Bytes() }

// ExpectReturns says whether the remote has yet to send back messages that went out, which keeps a removed
// proxy open. It must be called again whenever some come back, or the outlet stops waiting after
// returnTimeout.
func (o *Outlet) ExpectReturns(awaited bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.returnsUntil = (time.Time{}); awaited {
		o.returnsUntil = time.Now().Add(returnTimeout)
	}
}

// CloseIfIdle closes an outlet that is empty and expects no messages back.
func (o *Outlet) CloseIfIdle() (closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = o.closed || o.main.len()+o.aside.len() == 0 && time.Now().After(o.returnsUntil)
	return o.closed
}

// Delete closes the outlet and discards what it holds. Its reader must have stopped.
func (o *Outlet) Delete() {
	o.movingMu.Lock()
	defer o.movingMu.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	for _, r := range []*cursorQueue{&o.main, &o.aside} {
		o.drop(message.DropDiscarded, "", r.len())
		r.head = r.tail
		o.store.DeleteSubqueue(r.record.ID)
		r.queue.Drop()
	}
}
