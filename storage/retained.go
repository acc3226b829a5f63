package storage

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A RetainedValue is a retained message under one name of its topic. It never changes once it is saved.
type RetainedValue struct {
	// Name is the one that it is stored under. That is PublishedAs, until a forward between the two is removed.
	Name, PublishedAs string
	// MovedBy is the lineage of that forward. It is 0 in a value that format 1 or 2 has moved.
	MovedBy uint64
	// Stamp is higher for a value that was published later.
	Stamp int64
	// Publisher is zero in a value from format 1.
	Publisher virtualtopic.Client
	// Body may be nil in a value from a RetainedView, until that has been asked to ReadBody.
	Body *Body
	// DisplacedBy is the lineage of a forward, or 0. The value had lost a clash when that forward was removed,
	// and is kept apart from the others in case the forward comes back.
	DisplacedBy uint64
	// MadeFrom is 0 for a value that a client has published. It lets a rule find those that it has made.
	MadeFrom uint64
	// Original is what was published, if the value was given another shape when it moved.
	Original *message.Message

	block   blockRef // where the body is, if the value was read without it
	expires int64    // that of the body, in a value that was read
}

// PublishedBody is the body that goes with PublishedAs.
func (v *RetainedValue) PublishedBody() *Body {
	if v.Original != nil {
		return NewBody(v.Original)
	}
	return v.Body
}

// Expired reports whether the value's Message Expiry Interval has passed. It needs no Body.
func (v *RetainedValue) Expired() bool { return (&message.Message{Expires: v.expiry()}).Expired() }

func (v *RetainedValue) expiry() int64 {
	if v.Body != nil {
		return v.Body.Expires
	}
	return v.expires
}

// A RetainedStream is how far a persistent session has been given the retained values that it is owed.
type RetainedStream struct {
	// Stamp is its place among the entries of the session's queues.
	Stamp    uint64 `json:"-"`
	Session  uint64 `json:"session"`
	ClientID string `json:"client"`
	// Filters are those of the subscriptions that are owed values. Rule is the number of the subscribe rule that brings them, or 0.
	Filters []string `json:"filters"`
	Rule    uint64   `json:"rule,omitempty"`
	// Newest is the stamp of the last value that is owed. Later ones have come as new messages.
	Newest int64 `json:"newest"`
	// After is set for a stream that follows up another, and is the Newest of that. It owes only later values, and only at QoS 0.
	After int64 `json:"after,omitempty"`
	RetainedCursor
}

// A RetainedCursor is a place in a scan of several filters.
type RetainedCursor struct {
	Sources []string `json:"sources,omitempty"`
	// Done is how many of Sources have been scanned, and From is where Scan goes on in the next.
	Done int    `json:"done,omitempty"`
	From []byte `json:"from,omitempty"`
}

// RetainedTotals describe the committed values.
type RetainedTotals struct {
	// Values leaves out those that are Displaced. Moved is how many are not under the name that they were published as.
	Values, Displaced, Moved int64
	LastStamp                int64

	size int64 // of their records
}

func (t RetainedTotals) encode() []byte {
	return appendNumbers(nil, uint64(t.Values), uint64(t.Displaced), uint64(t.Moved), uint64(t.LastStamp), uint64(t.size))
}

// count adds a value whose record has some size, or with a sign of -1 takes it away.
func (t *RetainedTotals) count(v *RetainedValue, size int, sign int64) {
	if v.DisplacedBy != 0 {
		t.Displaced += sign
	} else {
		t.Values += sign
	}
	if v.PublishedAs != v.Name {
		t.Moved += sign
	}
	t.LastStamp, t.size = max(t.LastStamp, v.Stamp), t.size+sign*int64(size)
}

// A value's key holds its name with a NUL for each slash. No topic holds a NUL, so all that lies below a level
// comes directly after it. A name can be longer than a key, so a long one is cut, and followed by its hash.
const (
	levelEnd     = "\x00"
	maxNameInKey = 400
)

func sortableName(name string) string { return strings.ReplaceAll(name, "/", levelEnd) }

func retainedKey(prefix, name string) string {
	if len(name) <= maxNameInKey {
		return prefix + sortableName(name)
	}
	sum := sha256.Sum256([]byte(name))
	return prefix + sortableName(name[:maxNameInKey]) + string(sum[:])
}

func isCut(key string) bool { return len(key) > len(keyRetainedValue)+maxNameInKey }

func (v *RetainedValue) key() string {
	if v.DisplacedBy != 0 {
		return retainedKey(keyRetainedDisplaced, v.Name)
	}
	return retainedKey(keyRetainedValue, v.Name)
}

// expiryKey is empty for a value that is not in the index of those that expire.
func (v *RetainedValue) expiryKey(key string) string {
	if v.expiry() == 0 || v.DisplacedBy != 0 {
		return ""
	}
	return numberKey(keyRetainedExpiry, uint64(v.expiry())) + key
}

func appendRetained(out []byte, v *RetainedValue) []byte {
	var name, publishedAs string
	if len(v.Name) > maxNameInKey {
		name = v.Name
	}
	if v.PublishedAs != v.Name {
		publishedAs = v.PublishedAs
	}
	out = appendNumbers(appendBytes(appendBytes(out, name), publishedAs), uint64(v.Stamp), uint64(v.Body.Expires), v.MovedBy, v.DisplacedBy)
	if out = appendBodyRef(appendClient(out, v.Publisher), v.Body); v.MadeFrom != 0 || v.Original != nil {
		out = appendNumbers(out, v.MadeFrom)
	}
	if v.Original != nil {
		out = appendBody(out, v.Original)
	}
	return out
}

// retained reads the value under a key, with its body if that is in the record.
func (d *decoder) retained(key string) *RetainedValue {
	v := &RetainedValue{Name: string(d.bytes()), PublishedAs: string(d.bytes()), Stamp: int64(d.number()), expires: int64(d.number())}
	v.MovedBy, v.DisplacedBy = d.number(), d.number()
	if v.Name == "" {
		v.Name = strings.ReplaceAll(key[len(keyRetainedValue):], levelEnd, "/")
	}
	v.PublishedAs = cmp.Or(v.PublishedAs, v.Name)
	v.Publisher = virtualtopic.Client{ID: string(d.bytes()), User: string(d.bytes())}
	ref := d.bodyRef()
	if v.block = ref.block; v.block.id == 0 {
		v.Body = NewBody(&ref.inline)
	}
	if len(d.data) > 0 {
		v.MadeFrom = d.number()
	}
	if len(d.data) > 0 {
		original := d.body()
		v.Original = new(original.Clone())
	}
	return v
}

// retainedWrites are those of one batch, in order. They are only added to, so a view can keep the first so many.
type retainedWrites struct {
	list   []retainedWrite
	latest map[string]int // by key, the index of the last write plus one
	// migrated are the records of an earlier format that the batch deletes.
	migrated []migratedValue
}

type retainedWrite struct {
	key, name string
	value     *RetainedValue // nil deletes
	replaces  []string       // see SaveRetained
	earlier   int            // what latest had for the key before
}

// SaveRetained implements Retained.
func (s *Store) SaveRetained(value *RetainedValue, replaces ...string) Ticket {
	return s.retain(retainedWrite{key: value.key(), name: value.Name, value: value, replaces: replaces}, value.Body)
}

// DeleteRetained implements Retained.
func (s *Store) DeleteRetained(name string) Ticket {
	return s.retain(retainedWrite{key: retainedKey(keyRetainedValue, name), name: name}, nil)
}

// DeleteDisplaced implements Retained.
func (s *Store) DeleteDisplaced(name string) Ticket {
	return s.retain(retainedWrite{key: retainedKey(keyRetainedDisplaced, name), name: name}, nil)
}

func (s *Store) retain(w retainedWrite, body *Body) Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := s.openRetainedWrites()
	w.earlier = writes.latest[w.key]
	writes.list = append(writes.list, w)
	writes.latest[w.key] = len(writes.list)
	return s.wrote(len(w.key), body)
}

// openRetainedWrites returns those of the open batch. s.mu is held.
func (s *Store) openRetainedWrites() *retainedWrites {
	if s.open.retained == nil {
		s.open.retained = &retainedWrites{latest: map[string]int{}}
		s.retained.unseen = append(s.retained.unseen, s.open.retained)
	}
	return s.open.retained
}

// SaveRetainedStream implements Retained.
func (s *Store) SaveRetainedStream(stream RetainedStream) Ticket {
	return s.put(numberKey(keyRetainedStream, stream.Stamp), toJSON(stream))
}

// DeleteRetainedStream implements Retained.
func (s *Store) DeleteRetainedStream(stamp uint64) Ticket {
	return s.put(numberKey(keyRetainedStream, stamp), nil)
}

// RetainedTotals implements Retained.
func (s *Store) RetainedTotals() RetainedTotals { return *s.retained.totals.Load() }

func (s *Store) loadRetainedTotals(txn *badger.Txn, _ *Snapshot) error {
	var t RetainedTotals
	_, err := decodeIfPresent(txn, keyRetainedTotals, func(d *decoder) {
		t = RetainedTotals{int64(d.number()), int64(d.number()), int64(d.number()), int64(d.number()), int64(d.number())}
	})
	s.retained.totals.Store(&t)
	s.size.Add(t.size)
	return err
}

func hasRetained(txn *badger.Txn) bool {
	for _, prefix := range []string{keyRetainedValue, keyOldRetained} {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
		it.Rewind()
		found := it.Valid()
		if it.Close(); found {
			return true
		}
	}
	return false
}

// A retainedChange is what one commit does to a key. Either value may be nil.
type retainedChange struct {
	old, now *RetainedValue
	oldSize  int
}

// resolveRetained finds what the writes come to, and counts the holders of the bodies that stay.
func (c *commit) resolveRetained(writes *retainedWrites) (changes map[string]*retainedChange, err error) {
	if writes == nil {
		return nil, nil
	}
	changes = make(map[string]*retainedChange, len(writes.latest))
	changeOf := func(key string) *retainedChange {
		change := changes[key]
		if change == nil {
			change = new(retainedChange)
			changes[key], err = change, cmp.Or(err, c.readRetained(key, change))
		}
		return change
	}
	for _, w := range writes.list {
		var newest *retainedChange
		for _, name := range w.replaces {
			if other := changeOf(retainedKey(keyRetainedValue, name)); other.now != nil && (newest == nil || other.now.Stamp > newest.now.Stamp) {
				newest = other
			}
		}
		if newest != nil {
			replaced := newest.now.PublishedAs
			for _, name := range w.replaces {
				if other := changeOf(retainedKey(keyRetainedValue, name)); other.now != nil && other.now.PublishedAs == replaced {
					other.now = nil
				}
			}
		}
		changeOf(w.key).now = w.value
	}
	for _, change := range changes {
		if change.now != nil && change.now != change.old {
			c.countAlone(change.now.Body)
		}
	}
	for _, old := range writes.migrated {
		c.freed += int64(old.size)
		err = cmp.Or(err, c.dropReference(old.block))
	}
	return changes, err
}

func (c *commit) readRetained(key string, into *retainedChange) error {
	_, err := decodeIfPresent(c.txn, key, func(d *decoder) {
		into.oldSize = len(d.data)
		into.old = d.retained(key)
	})
	if errors.Is(err, ErrDamaged) {
		// What block it refers to is not known, so that stays.
		if into.old = new(RetainedValue); strings.HasPrefix(key, keyRetainedDisplaced) {
			into.old.DisplacedBy = 1
		}
		err = c.skip([]byte(key), ErrDamaged)
	}
	into.now = into.old
	return err
}

func (c *commit) writeRetained(changes map[string]*retainedChange) error {
	if len(changes) == 0 {
		return nil
	}
	sizeBefore := c.retainedTotals.size
	for key, change := range changes {
		if change.now == change.old {
			continue
		}
		var record []byte
		var oldExpiry, expiry string
		if old := change.old; old != nil {
			c.retainedTotals.count(old, change.oldSize, -1)
			c.freed, oldExpiry = c.freed+int64(change.oldSize), old.expiryKey(key)
			if err := c.dropReference(old.block); err != nil {
				return err
			}
		}
		if now := change.now; now != nil {
			if err := c.addReference(now.Body); err != nil {
				return err
			}
			record, expiry = appendRetained(nil, now), now.expiryKey(key)
			c.retainedTotals.count(now, len(record), 1)
		}
		c.put(key, record)
		if oldExpiry != "" && oldExpiry != expiry {
			c.put(oldExpiry, nil)
		}
		if expiry != "" {
			c.put(expiry, []byte{})
		}
	}
	c.grown += c.retainedTotals.size - sizeBefore
	c.put(keyRetainedTotals, c.retainedTotals.encode())
	return nil
}
