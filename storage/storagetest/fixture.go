// Package storagetest is the contract that every storage.Backend must keep, as tests.
package storagetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// timeout is how long a condition may take to come true, on the slowest of machines.
const timeout = 30 * time.Second

// T is what a *testing.T and a *rapid.T have in common.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// A Medium is one place where a backend keeps its data. It starts empty.
type Medium interface {
	Open() (storage.Backend, error)
	// Close closes the backend that was opened last.
	Close() error
	// Leftovers counts the open backend's records that hold or account for messages.
	Leftovers() (int, error)
}

// A Fixture is a loaded backend that fails its test on any error.
type Fixture struct {
	storage.Backend
	Snapshot storage.Snapshot

	t      T
	medium Medium
	isOpen bool
}

// NewFixture opens and loads a backend, which is closed when the test ends.
func NewFixture(t T, medium Medium) *Fixture {
	t.Helper()
	r := &Fixture{t: t, medium: medium}
	t.Cleanup(r.Close)
	r.Reopen()
	return r
}

// Close closes the backend if it is open.
func (r *Fixture) Close() {
	r.t.Helper()
	if r.isOpen {
		r.isOpen = false
		Must(r.t, r.medium.Close())
	}
}

// Reopen closes the backend, and opens and loads it again.
func (r *Fixture) Reopen() {
	r.t.Helper()
	r.Close()
	var err error
	r.Backend, err = r.medium.Open()
	Must(r.t, err)
	r.isOpen = true
	r.Snapshot, err = r.Load()
	Must(r.t, err)
}

// Commit waits for every write made so far.
func (r *Fixture) Commit() {
	r.t.Helper()
	Must(r.t, r.Wait(r.Latest()))
}

// CommitToLog is Commit, but lets a leader's store go on before its own disk has the writes.
func (r *Fixture) CommitToLog() {
	r.t.Helper()
	done := make(chan struct{})
	Equal(r.t, "committed", !r.Notify(r.Latest(), func() { close(done) }) || wait.For(done, timeout), true)
}

// OneByOne makes a storage.Replicate of a function that has finished with a commit when it returns.
func OneByOne(replicate func(storage.Delta) (storage.Position, error)) storage.Replicate {
	return func(delta storage.Delta) func() (storage.Position, error) {
		return func() (storage.Position, error) { return replicate(delta) }
	}
}

// AwaitEmpty waits until no message is stored, and checks that none has left a record behind.
func (r *Fixture) AwaitEmpty() {
	r.t.Helper()
	r.Commit()
	Eventually(r.t, "Size is 0", func() bool { r.Commit(); return r.Size() == 0 })
	count, err := r.medium.Leftovers()
	Must(r.t, err)
	Equal(r.t, "records left over", count, 0)
}

// A Consumer is a queue and its reader.
type Consumer struct {
	storage.Queue
	ID uint64

	t        T
	mu       sync.Mutex
	progress storage.Progress
}

// NewSession stores a session, and opens its queue.
func (r *Fixture) NewSession() *Consumer {
	id := r.NewID()
	r.SaveSession(storage.Session{ID: id, Client: virtualtopic.Client{ID: fmt.Sprint("client", id)}})
	return r.Consumer(id)
}

// Consumer opens a queue, at the progress that was loaded for it.
func (r *Fixture) Consumer(id uint64) *Consumer {
	c := &Consumer{ID: id, t: r.t, progress: storage.Progress{Next: 1}}
	if at := slices.IndexFunc(r.Snapshot.Sessions, func(s *storage.StoredSession) bool { return s.ID == id }); at >= 0 {
		c.progress = r.Snapshot.Sessions[at].Progress
	}
	if at := slices.IndexFunc(r.Snapshot.Subqueues, func(l storage.StoredSubqueue) bool { return l.ID == id }); at >= 0 {
		c.progress = r.Snapshot.Subqueues[at].Progress
	}
	c.Queue = r.OpenQueue(id, c)
	return c
}

// Progress implements storage.Reader.
func (c *Consumer) Progress() storage.Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.progress
}

// Advance sets the progress and has it saved.
func (c *Consumer) Advance(next uint64, flights ...storage.Inflight) storage.Ticket {
	c.mu.Lock()
	c.progress = storage.Progress{Next: next, Inflight: flights}
	c.mu.Unlock()
	return c.Advanced()
}

// Expect checks that the queue holds exactly these entries from seq on.
func (c *Consumer) Expect(seq uint64, want ...storage.Entry) {
	c.t.Helper()
	Equal(c.t, "Tail", c.Tail(), seq+uint64(len(want)))
	for len(want) > 0 {
		got, err := c.Read(seq)
		Must(c.t, err)
		if len(got) == 0 || len(got) > len(want) {
			c.t.Fatalf("Read(%d) gave %d entries, with %d left", seq, len(got), len(want))
		}
		for i, entry := range got {
			ExpectEntry(c.t, entry, want[i])
		}
		seq, want = seq+uint64(len(got)), want[len(got):]
	}
}

// ExpectEntry compares two entries by content.
func ExpectEntry(t T, got, want storage.Entry) {
	t.Helper()
	Equal(t, "envelope", got.Envelope, want.Envelope)
	Equal(t, "HeldUntil", got.HeldUntil, want.HeldUntil)
	Equal(t, "Stamp", got.Stamp, want.Stamp)
	Equal(t, "Origin", got.Origin, want.Origin)
	Equal(t, "Aside", got.Aside, want.Aside)
	Equal(t, "Arrival", got.Arrival, want.Arrival)
	Equal(t, "body", got.Body.Message, want.Body.Message)
}

// Values is AllRetained of the fixture.
func (r *Fixture) Values() []*storage.RetainedValue { return AllRetained(r.t, r) }

// AllRetained reads the retained values of a store, but for the displaced ones.
func AllRetained(t T, store storage.Retained) []*storage.RetainedValue {
	t.Helper()
	view := store.ViewRetained()
	defer view.Close()
	return valuesOf(t, view)
}

func valuesOf(t T, view *storage.RetainedView) (values []*storage.RetainedValue) {
	t.Helper()
	_, err := view.Scan(storage.EveryName, nil, new(math.MaxInt), func(value *storage.RetainedValue) string {
		Must(t, view.ReadBody(value))
		values = append(values, value)
		return ""
	})
	Must(t, err)
	return values
}

// ExpectRetained compares two sets of retained values by content.
func ExpectRetained(t T, got []*storage.RetainedValue, want ...*storage.RetainedValue) {
	t.Helper()
	type content struct {
		storage.RetainedValue
		message.Message
	}
	byName := func(values []*storage.RetainedValue) map[string]content {
		contents := map[string]content{}
		for _, v := range values {
			contents[v.Name] = content{storage.RetainedValue{PublishedAs: v.PublishedAs, Stamp: v.Stamp, Publisher: v.Publisher, MovedBy: v.MovedBy, DisplacedBy: v.DisplacedBy}, v.Body.Message}
		}
		return contents
	}
	Equal(t, "number of retained values", len(got), len(want))
	Equal(t, "retained values", byName(got), byName(want))
}

// Body makes a body whose payload is noise that depends on seed.
func Body(seed, size int) *storage.Body {
	payload := make([]byte, size)
	key := [32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16), byte(seed >> 24)}
	_, _ = rand.NewChaCha8(key).Read(payload) // it never fails
	return storage.NewBody(&message.Message{Payload: payload, QoS: message.AtLeastOnce})
}

// Entry puts a body in a plain envelope.
func Entry(body *storage.Body) storage.Entry {
	return storage.Entry{Envelope: message.Envelope{Name: "a/b", QoS: message.AtLeastOnce}, Body: body}
}

// Retained makes a body the retained value of a topic.
func Retained(topic string, body *storage.Body) *storage.RetainedValue {
	return &storage.RetainedValue{Name: topic, PublishedAs: topic, Stamp: 1, Body: body}
}

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[V any](t T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// Eventually waits for a condition.
func Eventually(t T, what string, condition func() bool) {
	t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(timeout); !condition(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
