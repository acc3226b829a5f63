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

// A Keeper builds sessions and topics ahead of Load, which then leaves out all that it has. Calls about
// sessions may overlap with those about topics.
type Keeper interface {
	// KeepSession reports whether it has taken the session. One that changes is first forgotten, and so is a topic.
	KeepSession(*StoredSession) bool
	ForgetSession(*StoredSession)
	KeepTopic(KnownTopic)
	ForgetTopic(topic string)
}

// A standby has the records of which there can be very many, read and decoded. Load starts from one. A store that
// follows keeps it up to date with each commit, so that it can lead without reading them again.
type standby struct {
	keeper        Keeper           // nil if there is none
	sessions      []*StoredSession // in the order of their IDs
	unkept        map[uint64]*StoredSession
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
	// plain is set for a session's queue that needs nothing until it is opened. Only then are size and asOf set.
	plain bool
	size  int64
	asOf  uint64
}

type storedTopic struct {
	key string
	*KnownTopic
}

// StandBy makes a store that follows keep in memory what Load would take long to read. keeper may be nil.
func (s *Store) StandBy(keeper Keeper) error {
	return s.between(func() (err error) {
		s.standby, err = s.readStandby(keeper)
		return err
	})
}

func (s *Store) readStandby(keeper Keeper) (*standby, error) {
	w := &standby{keeper: keeper, unkept: map[uint64]*StoredSession{}, subscriptions: new(virtualtopic.Subscriptions), strays: map[uint64][]string{}}
	var reads errgroup.Group
	reads.Go(func() error {
		defer func() { w.index(w.sessions) }()
		return s.db.View(func(txn *badger.Txn) error { return scan(txn, keySession, sessionReader(&w.sessions, w.noteStray)) })
	})
	reads.Go(func() error {
		return s.db.View(func(txn *badger.Txn) error {
			return cmp.Or(scan(txn, keyQueue, func(key, record []byte) error {
				w.queues = append(w.queues, storedQueue{id: lastNumber(key), record: slices.Clone(record)})
				return nil
			}), scan(txn, keyTopic, func(key, value []byte) error {
				t, err := w.readTopic(string(key), value)
				w.topics = append(w.topics, t)
				return err
			}))
		})
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for _, session := range w.sessions {
		w.place(session.ID)
	}
	return w, nil
}

func (w *standby) readTopic(key string, value []byte) (storedTopic, error) {
	t := storedTopic{key, new(KnownTopic)}
	err := json.Unmarshal(value, t.KnownTopic)
	if err == nil && w.keeper != nil {
		w.keeper.KeepTopic(*t.KnownTopic)
		t.KnownTopic = &KnownTopic{Topic: t.Topic} // which is all that forgetting it takes
	}
	return t, err
}

// place gives the session with an ID, if there is one, the progress of its queue, and offers it to the keeper.
func (w *standby) place(id uint64) {
	session, q, record := findSession(w.sessions, id), findQueue(w.queues, id), emptyQueue()
	if q != nil {
		d := decoder{data: q.record}
		record = d.queueRecord() // Load finds that it is damaged, since it is then not plain
		q.size, q.asOf = record.size, record.asOf
		q.plain = session != nil && d.err == nil && record.end != 0 && len(record.following.runs) == 0 && record.progress.head() <= record.first
	}
	if session == nil {
		return
	}
	if session.Progress = record.progress; w.keeper != nil && !w.keeper.KeepSession(session) {
		w.unkept[id] = session
	}
}

// withdraw undoes place, and returns the session or nil.
func (w *standby) withdraw(id uint64) *StoredSession {
	session := findSession(w.sessions, id)
	if session != nil && w.keeper != nil && w.unkept[id] == nil {
		w.keeper.ForgetSession(session)
	}
	delete(w.unkept, id)
	return session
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
	var sessions, changed []uint64
	var queues []storedQueue
	var topics []storedTopic
	for _, o := range ops {
		switch o.key[:1] {
		case keySession:
			sessions = append(sessions, lastNumber([]byte(o.key[:idEnd])))
		case keyQueue:
			q := storedQueue{id: lastNumber([]byte(o.key)), record: slices.Clone(o.value)}
			queues, changed = append(queues, q), append(changed, q.id)
		case keyTopic:
			t, err := w.changeTopic(o)
			if topics = append(topics, t); err != nil {
				return err
			}
		}
	}
	w.topics = mergeSorted(w.topics, topics, compareTopics, func(t storedTopic) bool { return t.KnownTopic == nil })
	w.queues = mergeSorted(w.queues, queues, func(a, b storedQueue) int { return cmp.Compare(a.id, b.id) }, func(q storedQueue) bool { return q.record == nil })
	changed = slices.Compact(slices.Sorted(slices.Values(append(changed, sessions...))))
	for _, id := range changed {
		w.withdraw(id)
	}
	if len(sessions) > 0 {
		slices.Sort(sessions)
		if err := db.View(func(txn *badger.Txn) error { return w.rereadSessions(txn, slices.Compact(sessions)) }); err != nil {
			return err
		}
	}
	for _, id := range changed {
		w.place(id)
	}
	return nil
}

func compareTopics(a, b storedTopic) int { return strings.Compare(a.key, b.key) }

// changeTopic returns the topic that an op leaves. It has only a key if the op deletes it.
func (w *standby) changeTopic(o op) (storedTopic, error) {
	gone := storedTopic{key: o.key}
	if at, found := slices.BinarySearchFunc(w.topics, gone, compareTopics); found && w.keeper != nil {
		w.keeper.ForgetTopic(w.topics[at].Topic)
	}
	if o.value == nil {
		return gone, nil
	}
	return w.readTopic(o.key, o.value)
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
	w.sessions = mergeSorted(w.sessions, changes, compareSessions, func(s *StoredSession) bool { return deleted[s] })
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

// findQueue is findSession for queues.
func findQueue(queues []storedQueue, id uint64) *storedQueue {
	if at, found := slices.BinarySearchFunc(queues, id, func(q storedQueue, id uint64) int { return cmp.Compare(q.id, id) }); found {
		return &queues[at]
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

// fill gives a snapshot the sessions and topics that the keeper does not have, and returns the keys of all strays.
// A session is taken back from the keeper if it has any of the snapshot's subqueues.
func (w *standby) fill(into *Snapshot) (strays []string) {
	into.Sessions, into.Subscriptions = w.sessions, w.subscriptions
	if w.keeper != nil {
		for _, q := range into.Subqueues {
			if session := w.withdraw(q.Session); session != nil {
				w.unkept[session.ID] = session
			}
		}
		into.Sessions = slices.SortedFunc(maps.Values(w.unkept), compareSessions)
	} else {
		into.Topics = slices.Grow(into.Topics, len(w.topics))
		for _, t := range w.topics {
			into.Topics = append(into.Topics, *t.KnownTopic)
		}
	}
	return slices.Concat(slices.Collect(maps.Values(w.strays))...)
}

func compareSessions(a, b *StoredSession) int { return cmp.Compare(a.ID, b.ID) }

// unopenedQueues are the plain queues of a loaded store, which are decoded when they are opened.
type unopenedQueues struct {
	list []storedQueue // those that are not plain count for nothing
	left int
}

// take returns the record of a queue, once, or that of an empty one.
func (u *unopenedQueues) take(id uint64) queueRecord {
	q := findQueue(u.list, id)
	if q == nil || !q.plain {
		return emptyQueue()
	}
	q.plain = false
	if u.left--; u.left == 0 {
		u.list = nil
	}
	return (&decoder{data: q.record}).queueRecord()
}
