package storage

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/topic"
)

// Badger makes a new transaction wait for the commit that is being synced. So the committer keeps one
// open, which all views share, and a view lays over it the writes that it does not have yet.

// retainedState is the part of a Store that serves retained values.
type retainedState struct {
	totals atomic.Pointer[RetainedTotals]
	// reads is read-held during each read of a view. Close takes it for good.
	reads sync.RWMutex

	// Store.mu guards these.
	txn    *sharedTxn
	unseen []*retainedWrites // oldest first
}

type sharedTxn struct {
	*badger.Txn
	users atomic.Int32
}

// renewViews lets later views start from all that is committed. Only the committer calls it, between commits.
func (s *Store) renewViews() {
	next := &sharedTxn{Txn: s.db.NewTransaction(false)}
	next.users.Store(1)
	s.mu.Lock()
	last := s.retained.txn
	s.retained.txn = next
	s.retained.unseen = slices.DeleteFunc(s.retained.unseen, func(w *retainedWrites) bool { return w != s.open.retained })
	s.mu.Unlock()
	if last != nil {
		s.release(last)
	}
}

func (s *Store) release(txn *sharedTxn) {
	if txn.users.Add(-1) == 0 && s.retained.reads.TryRLock() {
		defer s.retained.reads.RUnlock()
		txn.Discard()
	}
}

// A RetainedView is the retained values as they were at one moment, with the writes that were not yet committed.
// Its methods read the disk. It belongs to one goroutine, and no space is reclaimed until it is closed.
type RetainedView struct {
	store  *Store
	prefix string
	txn    *sharedTxn
	unseen []seenWrites // newest first
	empty  bool
}

// seenWrites are the first writes of a batch.
type seenWrites struct {
	batch *retainedWrites
	list  []retainedWrite
}

// ViewRetained implements Retained.
func (s *Store) ViewRetained() *RetainedView {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &RetainedView{store: s, prefix: keyRetainedValue, txn: s.retained.txn}
	v.txn.users.Add(1)
	v.empty = len(s.retained.unseen) == 0 && s.RetainedTotals().Values == 0
	for _, batch := range slices.Backward(s.retained.unseen) {
		v.unseen = append(v.unseen, seenWrites{batch, batch.list})
	}
	return v
}

// Close ends the view.
func (v *RetainedView) Close() { v.store.release(v.txn) }

// IsEmpty is true only if there was no value. It reads nothing from the disk.
func (v *RetainedView) IsEmpty() bool { return v.empty }

// Displaced is the same view of the values whose DisplacedBy is set. It ends with v.
func (v *RetainedView) Displaced() *RetainedView {
	displaced := *v
	displaced.prefix = keyRetainedDisplaced
	return &displaced
}

func (v *RetainedView) read(work func() error) error {
	reads := &v.store.retained.reads
	if !reads.TryRLock() {
		return ErrClosed
	}
	defer reads.RUnlock()
	return v.store.db.guard(work)
}

// Get returns the value under a name, or nil.
func (v *RetainedView) Get(name string) (*RetainedValue, error) {
	return v.get(retainedKey(v.prefix, name))
}

func (v *RetainedView) get(key string) (value *RetainedValue, err error) {
	if w := v.lastWrite(key); w != nil {
		return w.value, nil
	}
	err = v.read(func() error {
		item, err := find(v.txn.Txn, key)
		if item != nil {
			value, err = v.decode(item, key)
		}
		return err
	})
	return value, err
}

func (v *RetainedView) lastWrite(key string) *retainedWrite {
	if len(v.unseen) == 0 {
		return nil
	}
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	for _, seen := range v.unseen {
		at := seen.batch.latest[key]
		for at > len(seen.list) {
			at = seen.batch.list[at-1].earlier
		}
		if at > 0 {
			return &seen.list[at-1]
		}
	}
	return nil
}

// decode returns nil for a damaged record that the store may go on without.
func (v *RetainedView) decode(item *badger.Item, key string) (value *RetainedValue, err error) {
	err = readValue(v.txn.Txn, item, func(record []byte) error {
		d := decoder{data: record}
		value = d.retained(key)
		return d.err
	})
	if errors.Is(err, ErrDamaged) {
		return nil, v.store.skip([]byte(key), err)
	}
	return value, err
}

// ReadBody gives a value of the view its Body, which is Damaged if it cannot be read.
func (v *RetainedView) ReadBody(value *RetainedValue) error {
	if value.Body != nil {
		return nil
	}
	return v.read(func() (err error) {
		bodies := bodyReader{txn: v.txn.Txn, skip: v.store.skip}
		value.Body, err = bodies.read(bodyRef{block: value.block})
		return err
	})
}

// EveryName is the filter of a Scan that leaves out no value, not even under $.
const EveryName = ""

// Scan visits the values whose names match a filter, level by level in order, starting where an earlier Scan
// has ended or else with nil. It takes one from steps for each key that it looks at, and ends when none
// is left. It then returns where to go on, which is nil if it is done.
//
// visit may take from steps too. If it returns some first levels of the value's name, all below them is left out.
func (v *RetainedView) Scan(filter string, from []byte, steps *int, visit func(*RetainedValue) (skip string)) (next []byte, err error) {
	if filter != EveryName && !topic.HasWildcard(filter) {
		*steps--
		value, err := v.Get(filter)
		if value != nil {
			visit(value)
		}
		return nil, err
	}
	fixed, levels := "", []string(nil)
	if filter != EveryName {
		fixed, levels = strings.TrimSuffix(filter[:strings.IndexAny(filter, topic.Single+topic.Rest)], "/"), strings.Split(filter, "/")
	}
	prefix := v.keyBefore(sortableName(fixed))
	at := max(prefix, string(from))
	written := v.writesFrom(at, filter)
	err = v.read(func() error {
		it := v.txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
		defer it.Close()
		for it.Seek([]byte(at)); it.Valid() || len(written) > 0; {
			if *steps--; *steps < 0 {
				next = []byte(at)
				return nil
			}
			var value *RetainedValue
			if len(written) > 0 && (!it.Valid() || written[0].key <= string(it.Item().Key())) {
				value, at = written[0].value, written[0].key+"\x00"
			} else if value, at, err = v.matchItem(it.Item(), filter, levels); err != nil {
				return err
			}
			if value != nil {
				if skip := visit(value); skip != "" && len(skip) < maxNameInKey {
					at = v.prefix + pastLevel(sortableName(skip))
				}
			}
			for len(written) > 0 && written[0].key < at {
				written = written[1:]
			}
			advance(it, at)
		}
		return nil
	})
	return next, err
}

// advance moves to the first key that is not below to. That is most often the next one, which is cheaper than a seek.
func advance(it *badger.Iterator, to string) {
	behind := func() bool { return it.Valid() && string(it.Item().Key()) < to }
	if behind() {
		it.Next()
	}
	if behind() {
		it.Seek([]byte(to))
	}
}

// keyBefore is the highest key that surely comes no later than those of a sortable name and all later names.
func (v *RetainedView) keyBefore(name string) string {
	return v.prefix + name[:min(len(name), maxNameInKey)]
}

// matchItem returns an item's value if that matches the filter, and the next key that may.
func (v *RetainedView) matchItem(item *badger.Item, filter string, levels []string) (_ *RetainedValue, next string, _ error) {
	key := string(item.Key())
	next = key + "\x00"
	if levels != nil && !isCut(key) {
		if name := nextMatch(levels, key[len(v.prefix):]); name != "" {
			return nil, max(next, v.keyBefore(name)), nil
		}
	}
	if resurrected, err := isResurrected(v.txn.Txn, item); resurrected || err != nil {
		return nil, next, err
	}
	value, err := v.decode(item, key)
	if value != nil && levels != nil && isCut(key) && !topic.Overlap(filter, value.Name) {
		value = nil
	}
	return value, next, err
}

// pastLevel comes directly after a sortable name and all that lies below it.
func pastLevel(name string) string { return name + "\x01" }

// nextMatch is empty if a sortable name matches the levels of a filter. Otherwise no match lies between the name and it.
func nextMatch(levels []string, name string) string {
	if name[0] == '$' && (levels[0] == topic.Single || levels[0] == topic.Rest) {
		return "%" // [MQTT-4.7.2-1]
	}
	start := 0
	for _, want := range levels {
		if want == topic.Rest {
			return ""
		} else if start > len(name) {
			return name + levelEnd
		}
		switch level, _, _ := strings.Cut(name[start:], levelEnd); {
		case want == topic.Single || level == want:
			start += len(level) + 1
		case level < want:
			return name[:start] + want
		case start == 0:
			return "\xff"
		default:
			return pastLevel(name[:start-1])
		}
	}
	if start > len(name) {
		return ""
	}
	return pastLevel(name[:start-1])
}

// writesFrom lists the last write of each key from a given one on whose name matches a filter, in the order of keys.
func (v *RetainedView) writesFrom(from, filter string) (writes []*retainedWrite) {
	for _, seen := range v.unseen {
		for i := len(seen.list) - 1; i >= 0; i-- {
			if w := &seen.list[i]; w.key >= from && strings.HasPrefix(w.key, v.prefix) && (filter == EveryName || topic.Overlap(filter, w.name)) {
				writes = append(writes, w)
			}
		}
	}
	slices.SortStableFunc(writes, func(a, b *retainedWrite) int { return cmp.Compare(a.key, b.key) })
	return slices.CompactFunc(writes, func(a, b *retainedWrite) bool { return a.key == b.key })
}

// Expired lists up to limit of the committed values that have expired, and where to go on, as Scan does.
func (v *RetainedView) Expired(from []byte, limit int) (values []*RetainedValue, next []byte, err error) {
	end := numberKey(keyRetainedExpiry, uint64(time.Now().UnixMilli()))
	err = v.read(func() error {
		it := v.txn.NewIterator(badger.IteratorOptions{Prefix: []byte(keyRetainedExpiry)})
		defer it.Close()
		for it.Seek(from); it.Valid() && string(it.Item().Key()) < end; it.Next() {
			if len(values) == limit {
				next = it.Item().KeyCopy(nil)
				break
			}
			value, err := v.get(string(it.Item().Key()[len(end):]))
			if err != nil {
				return err
			} else if value != nil && value.Expired() {
				values = append(values, value)
			}
		}
		return nil
	})
	return values, next, err
}
