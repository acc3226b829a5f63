package storage

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sync/errgroup"

	"github.com/vtmq/vtmq/virtualtopic"
)

// A standby has the records of which there can be very many, read and decoded. Load starts from one. A store that
// follows keeps it up to date with each commit, so that it can lead without reading them again.
type standby struct {
	sessions      []*StoredSession // in the order of their IDs
	subscriptions *virtualtopic.Subscriptions
	// strays are the keys of the parts that deleted sessions have left behind, by session.
	strays map[uint64][]string
	queues []storedQueue // in the order of their IDs
	topics []storedTopic // in the order of their keys
}

// A storedQueue is a queueRecord that is not decoded yet.
type storedQueue struct {
	id     uint64
	record []byte
}

type storedTopic struct {
	key string
	*KnownTopic
}

// StandBy makes a store that follows keep in memory what Load would take long to read.
func (s *Store) StandBy() error {
	return s.between(func() (err error) {
		s.standby, err = s.readStandby()
		return err
	})
}

func (s *Store) readStandby() (*standby, error) {
	w := &standby{subscriptions: new(virtualtopic.Subscriptions), strays: map[uint64][]string{}}
	var reads errgroup.Group
	reads.Go(func() error {
		defer func() { w.index(w.sessions) }()
		return s.db.View(func(txn *badger.Txn) error { return scan(txn, keySession, sessionReader(&w.sessions, w.noteStray)) })
	})
	reads.Go(func() error {
		return s.db.View(func(txn *badger.Txn) error {
			return cmp.Or(scan(txn, keyQueue, func(key, record []byte) error {
				w.queues = append(w.queues, storedQueue{lastNumber(key), slices.Clone(record)})
				return nil
			}), scan(txn, keyTopic, func(key, value []byte) error {
				w.topics = append(w.topics, storedTopic{string(key), new(KnownTopic)})
				return json.Unmarshal(value, w.topics[len(w.topics)-1].KnownTopic)
			}))
		})
	})
	return w, reads.Wait()
}

func (w *standby) noteStray(key string) {
	id := lastNumber([]byte(key[:idEnd]))
	w.strays[id] = append(w.strays[id], key)
}

func (w *standby) index(sessions []*StoredSession) {
	for _, session := range sessions {
		for _, sub := range session.Subscriptions {
			w.subscriptions.Add(session.Client, sub)
		}
	}
}

// update takes in the ops that the database has just applied. No two have one key.
func (w *standby) update(db database, ops []op) error {
	var sessions []uint64
	var queues []storedQueue
	var topics []storedTopic
	for _, o := range ops {
		switch o.key[:1] {
		case keySession:
			sessions = append(sessions, lastNumber([]byte(o.key[:idEnd])))
		case keyQueue:
			queues = append(queues, storedQueue{lastNumber([]byte(o.key)), slices.Clone(o.value)})
		case keyTopic:
			t := storedTopic{key: o.key}
			if o.value != nil {
				if err := json.Unmarshal(o.value, &t.KnownTopic); err != nil {
					return err
				}
			}
			topics = append(topics, t)
		}
	}
	w.queues = mergeSorted(w.queues, queues, func(a, b storedQueue) int { return cmp.Compare(a.id, b.id) }, func(q storedQueue) bool { return q.record == nil })
	w.topics = mergeSorted(w.topics, topics, func(a, b storedTopic) int { return strings.Compare(a.key, b.key) }, func(t storedTopic) bool { return t.KnownTopic == nil })
	if len(sessions) == 0 {
		return nil
	}
	slices.Sort(sessions)
	return db.View(func(txn *badger.Txn) error { return w.rereadSessions(txn, slices.Compact(sessions)) })
}

// rereadSessions takes IDs in their order.
func (w *standby) rereadSessions(txn *badger.Txn, ids []uint64) error {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(keySession)})
	defer it.Close()
	var changes []*StoredSession
	deleted := map[*StoredSession]bool{}
	for _, id := range ids {
		if old := findSession(w.sessions, id); old != nil {
			for _, sub := range old.Subscriptions {
				w.subscriptions.Remove(old.Client.ID, sub)
			}
		}
		delete(w.strays, id)
		before, read := len(changes), sessionReader(&changes, w.noteStray)
		err := scanWith(txn, it, numberKey(keySession, id), func(item *badger.Item) error {
			return readValue(txn, item, func(value []byte) error { return read(item.Key(), value) })
		})
		if err != nil {
			return err
		} else if len(changes) == before {
			changes = append(changes, &StoredSession{Session: Session{ID: id}})
			deleted[changes[before]] = true
		}
	}
	w.index(changes) // only now, since a new session may have the client ID of a deleted one
	w.sessions = mergeSorted(w.sessions, changes, func(a, b *StoredSession) int { return cmp.Compare(a.ID, b.ID) }, func(s *StoredSession) bool { return deleted[s] })
	return nil
}

// HasSession reports whether a session has an ID.
func (s *Snapshot) HasSession(id uint64) bool { return findSession(s.Sessions, id) != nil }

// findSession looks an ID up in sessions that are in order, and returns nil if it is not there.
func findSession(sessions []*StoredSession, id uint64) *StoredSession {
	if at, found := slices.BinarySearchFunc(sessions, id, func(s *StoredSession, id uint64) int { return cmp.Compare(s.ID, id) }); found {
		return sessions[at]
	}
	return nil
}

// mergeSorted puts changes in a sorted list, each in place of an equal element. Elements move at most twice, and
// not at all if the changes only replace some.
func mergeSorted[T any](list, changes []T, compare func(a, b T) int, deletes func(T) bool) []T {
	slices.SortFunc(changes, compare)
	var added []T
	var removed []int
	for _, change := range changes {
		switch at, found := slices.BinarySearchFunc(list, change, compare); {
		case found && deletes(change):
			removed = append(removed, at)
		case found:
			list[at] = change
		case !deletes(change):
			added = append(added, change)
		}
	}
	if len(removed) > 0 {
		removed = append(removed, len(list))
		end := removed[0]
		for i, at := range removed[:len(removed)-1] {
			end += copy(list[end:], list[at+1:removed[i+1]])
		}
		list = slices.Delete(list, end, len(list))
	}
	end := len(list)
	list = append(list, added...)
	for i, element := range slices.Backward(added) {
		at, _ := slices.BinarySearchFunc(list[:end], element, compare)
		copy(list[at+i+1:], list[at:end])
		list[at+i], end = element, at
	}
	return list
}

// fill gives a snapshot its sessions and topics, and returns the keys of all strays.
func (w *standby) fill(into *Snapshot) (strays []string) {
	into.Sessions, into.Subscriptions = w.sessions, w.subscriptions
	into.Topics = slices.Grow(into.Topics, len(w.topics))
	for _, t := range w.topics {
		into.Topics = append(into.Topics, *t.KnownTopic)
	}
	return slices.Concat(slices.Collect(maps.Values(w.strays))...)
}
