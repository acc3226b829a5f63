package storage

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sync/errgroup"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Load implements Backend.
func (s *Store) Load() (snapshot Snapshot, err error) {
	w := s.standby
	if s.standby = nil; w == nil {
		lost, err := s.dropDamagedRecords()
		if err != nil {
			return Snapshot{}, fmt.Errorf("read the store in %s: %w", s.options.Dir, err)
		}
		snapshot.countDamaged("", lost)
	}
	run := func(loads ...func(*badger.Txn, *Snapshot) error) error {
		return s.db.View(func(txn *badger.Txn) error {
			for _, load := range loads {
				if err := load(txn, &snapshot); err != nil {
					return err
				}
			}
			return nil
		})
	}
	// These fill different parts of the snapshot. They come before any step that writes, since a commit reads the totals.
	var reads errgroup.Group
	reads.Go(func() error { return run(loadRules, loadHistory, loadBirths) })
	reads.Go(func() error { return run(loadLists, s.loadBlocks, s.loadRetainedTotals) })
	if w == nil {
		reads.Go(func() (err error) {
			w, err = s.readStandby(nil)
			return err
		})
	}
	if err = reads.Wait(); err == nil {
		err = s.migrate(&snapshot)
	}
	if err == nil {
		strays := w.fill(&snapshot)
		s.takeSessions(w.sessions, strays)
		err = run(s.loadIdentity, s.loadRecordings, func(txn *badger.Txn, into *Snapshot) error { return s.loadQueues(txn, into, w) })
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("read the store in %s: %w", s.options.Dir, err)
	}
	s.loaded.Store(true)
	return snapshot, nil
}

func loadRules(txn *badger.Txn, into *Snapshot) error {
	var lastRule uint64
	if _, err := decodeIfPresent(txn, keyLastRule, func(d *decoder) { lastRule = d.number() }); err != nil {
		return err
	}
	var rules []*virtualtopic.Rule
	err := scan(txn, keyRule, func(key, value []byte) error {
		var record ruleRecord
		if err := json.Unmarshal(value, &record); err != nil {
			return err
		}
		record.upgrade(&record.Spec)
		rule, err := virtualtopic.Compile(record.Spec, lastNumber(key))
		if err == nil {
			rules = append(rules, rule)
		}
		return err
	})
	into.Rules = virtualtopic.NewTable(rules, lastRule)
	return err
}

// loadLists loads the records that are each one JSON value.
func loadLists(txn *badger.Txn, into *Snapshot) error {
	return cmp.Or(
		scanJSON(txn, keyLastSeen, &into.LastSeen, nil),
		scanJSON(txn, keyHeld, &into.Held, func(h *HeldQueue, id uint64) { h.ID = id }),
		scanJSON(txn, keySubqueue, &into.Subqueues, func(q *StoredSubqueue, id uint64) { q.ID, q.Progress = id, Progress{Next: 1} }),
		scanJSON(txn, keyRuleCounts, &into.RuleCounts, func(c *RuleCounts, lineage uint64) { c.Lineage = lineage }),
		scanJSON(txn, keyRemoteSession, &into.RemoteSessions, nil),
		scanJSON(txn, keyRetainedStream, &into.RetainedStreams, func(r *RetainedStream, stamp uint64) { r.Stamp = stamp }),
		scanJSON(txn, keyBan, &into.Bans, nil),
		scanJSON(txn, keyUser, &into.Users, nil),
		scanJSON(txn, keyOldName, &into.OldNames, nil),
		scanJSON(txn, keyWideFilter, &into.WideFilters, nil),
	)
}

// scanJSON appends each record with a prefix to a list. If number is not nil, it is given the number that ends the record's key.
func scanJSON[T any](txn *badger.Txn, prefix string, list *[]T, number func(*T, uint64)) error {
	return scan(txn, prefix, func(key, value []byte) error {
		var record T
		err := json.Unmarshal(value, &record)
		if number != nil {
			number(&record, lastNumber(key))
		}
		*list = append(*list, record)
		return err
	})
}

func (s *Store) loadBlocks(txn *badger.Txn, _ *Snapshot) error {
	_, err := decodeIfPresent(txn, keyBlocks, func(d *decoder) {
		s.blocks = blockTotals{lastID: d.number(), size: int64(d.number())}
	})
	s.size.Add(s.blocks.size)
	return err
}

// takeSessions keeps their IDs from being given out again, and deletes the parts that a deleted session left behind.
func (s *Store) takeSessions(sessions []*StoredSession, strays []string) {
	for _, stray := range strays {
		s.lastID.Store(max(s.lastID.Load(), lastNumber([]byte(stray[:idEnd]))))
		s.put(stray, nil)
	}
	if n := len(sessions); n > 0 {
		s.lastID.Store(max(s.lastID.Load(), sessions[n-1].ID))
	}
}

// idEnd is where the ID ends in the key of a session or one of its parts.
const idEnd = len(keySession) + 8

// sessionReader returns a visitor for a scan of sessions, which adds them to a list.
func sessionReader(into *[]*StoredSession, onStray func(key string)) func(key, value []byte) error {
	var session *StoredSession
	return func(key, value []byte) error {
		id := lastNumber(key[:idEnd])
		switch {
		case len(key) == idEnd:
			session = &StoredSession{Session: Session{ID: id}, Progress: Progress{Next: 1}}
			*into = append(*into, session)
			return json.Unmarshal(value, &session.Session)
		case session == nil || session.ID != id:
			onStray(string(key))
			return nil
		case key[idEnd] == partReceived[0]:
			session.Received = append(session.Received, binary.BigEndian.Uint16(key[idEnd+1:]))
			return nil
		}
		var sub message.Subscription
		err := json.Unmarshal(value, &sub)
		session.Subscriptions = append(session.Subscriptions, sub)
		return err
	}
}

// loadQueues also drops the queues that nothing owns: the backlogs of clean sessions,
// and those that were still being deleted. In the others, it goes on deleting what was delivered.
func (s *Store) loadQueues(txn *badger.Txn, into *Snapshot, w *standby) error {
	owners := map[uint64]func(Progress){} // but for sessions
	for i, held := range into.Held {
		owners[held.ID] = func(p Progress) { into.Held[i].Next = max(held.Next, p.Next) }
	}
	for i, subqueue := range into.Subqueues {
		owners[subqueue.ID] = func(p Progress) { into.Subqueues[i].Progress = p }
		// An ID that a subqueue refers to must not go to another session.
		s.lastID.Store(max(s.lastID.Load(), subqueue.ID, subqueue.Session))
	}
	s.hurryRound(math.MaxUint64)
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	joined, err := s.loadShared(txn)
	if err != nil {
		return err
	}
	for id := range joined {
		s.lastID.Store(max(s.lastID.Load(), id))
	}
	chunks := reverseChunks(txn, keyChunk)
	defer chunks.Close()

	var untrimmed []*queue
	load := func(id uint64, stored queueRecord) error {
		q, err := s.loadQueue(id, stored, joined.of(id, &stored))
		if err != nil {
			return err
		}
		delete(joined, id)
		owner := owners[id]
		if session := findSession(w.sessions, id); session != nil {
			owner = func(p Progress) { session.Progress = p }
		}
		if owner != nil {
			owner(stored.progress)
			saved := savedProgress(stored.progress)
			saved.Inflight = slices.Clone(saved.Inflight)
			s.stored[id], q.reader = q, saved
		}
		if owner == nil || stored.progress.head() > q.first {
			untrimmed = append(untrimmed, q) // with no reader, it counts as dropped
		}
		return nil
	}
	var plainSize int64
	for i := range w.queues {
		q := &w.queues[i]
		if q.plain = q.plain && joined[q.id] == nil; q.plain {
			s.unopened.list, s.unopened.left = w.queues, s.unopened.left+1
			plainSize, s.shared.lastOrder = plainSize+q.size, max(s.shared.lastOrder, q.asOf)
			continue
		}
		d := decoder{data: q.record}
		stored := d.queueRecord()
		if d.err == nil && stored.end == 0 {
			d.err = s.findEnd(txn, chunks, q.id, &stored)
		}
		if d.err == nil {
			d.err = load(q.id, stored)
		}
		if d.err != nil {
			return fmt.Errorf("key %x: %w", numberKey(keyQueue, q.id), d.err)
		}
	}
	s.size.Add(plainSize)
	for id := range joined {
		if err == nil && (owners[id] != nil || findSession(w.sessions, id) != nil) {
			err = load(id, emptyQueue())
		}
	}
	if err != nil {
		return err
	}
	for _, q := range untrimmed {
		q.Advanced()
	}
	if len(s.shared.changed) > 0 {
		s.Barrier()
	}
	return nil
}

func (s *Store) loadQueue(id uint64, stored queueRecord, runs []storedRun) (*queue, error) {
	f, err := s.shared.catchUp(&stored, runs)
	q := s.newQueue(id, stored)
	if q.follower.Store(f); f != nil {
		for _, r := range f.runs {
			r.hold(q)
		}
	}
	s.size.Add(q.size)
	s.lastID.Store(max(s.lastID.Load(), id))
	return q, err
}

// savedProgress is the reader of a loaded queue until it is opened.
type savedProgress Progress

func (p savedProgress) Progress() Progress { return Progress(p) }
