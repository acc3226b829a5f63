package storage

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/vtmq/vtmq/internal/wait"
)

// recordingTrimBudget is how many more chunks a commit may delete than it writes, so that deleting a long
// recording does not hold up its acknowledgements.
const recordingTrimBudget = 512

// A recordingWrite is one recording's part of a batch.
type recordingWrite struct {
	*Recording
	chunks []*recordedChunk

	// These are as they were when the batch was sealed.
	sealedLimits    RecordingLimits
	sealedDiscarded int64
	sealedNames     []string

	state        recordingState // as the commit leaves it
	firstWritten uint64         // the chunks from this one on are not in the commit's transaction as they will be
	changed      bool
	isStuck      bool // its oldest chunk cannot be deleted in this commit
}

// recordingWrites are the recordings' part of a batch.
type recordingWrites struct {
	recordings    []*recordingWrite
	recordedUntil int64 // the batch has every message up to this stamp that no earlier one has
	recordedGrown int64
	mustTrimMore  bool
}

// sealRecordings needs s.mu.
func (s *Store) sealRecordings(b *batch) {
	all := &s.recordings
	if all.trimDue || len(all.byLineage) > 0 && all.size.Load()+all.waiting.Load() > s.roomForRecordings() {
		for _, r := range all.byLineage {
			r.list()
		}
	}
	b.recordedUntil, all.trimDue = all.stamp(all.now()), false
	all.waiting.Store(0)
	for _, w := range b.recordings {
		if w.open, w.sealedLimits, w.sealedDiscarded, w.sealedNames = nil, w.limits, w.discarded, w.otherNames; w.chunk == nil {
			continue
		}
		if len(w.chunk.data) >= largeValue {
			w.closeChunk()
		} else {
			w.chunk = new(*w.chunk) // the batch keeps the chunk as it is now
		}
	}
}

// A recordingCommit is the recordings' part of a commit.
type recordingCommit struct {
	*commit
	store   *Store
	budget  int
	deletes []op
}

// writeRecordings puts chunks, then states, and deletes last. So a reader that sees only part of a large
// commit finds every chunk that a state tells it of.
func (s *Store) writeRecordings(c *commit) error {
	if len(c.recordings) == 0 {
		return nil
	}
	rc, now := recordingCommit{commit: c, store: s, budget: recordingTrimBudget}, s.recordings.now().UnixNano()
	for _, w := range c.recordings {
		rc.addChunks(w)
	}
	for _, w := range c.recordings {
		for rc.mayTrim(w) && w.sealedLimits.isPast(&w.state, now) {
			if err := rc.trim(w); err != nil {
				return err
			}
		}
	}
	if err := rc.giveWay(); err != nil {
		return err
	}
	for _, w := range c.recordings {
		if err := rc.addIndexes(w); err != nil {
			return err
		}
		w.built = new(w.state)
		if key := numberKey(keyRecording, w.lineage); w.state.first == w.state.end && w.forget() {
			rc.deletes = append(rc.deletes, op{key: key})
		} else if w.changed {
			c.put(key, w.state.encode())
		}
	}
	s.recordings.builtSize.Add(c.recordedGrown)
	c.ops, c.mustTrimMore = append(c.ops, rc.deletes...), rc.budget <= 0
	return nil
}

func (rc *recordingCommit) grow(w *recordingWrite, bytes int64) {
	w.state.bytes, rc.recordedGrown, w.changed = w.state.bytes+bytes, rc.recordedGrown+bytes, true
	rc.freed += max(-bytes, 0)
}

func (rc *recordingCommit) addChunks(w *recordingWrite) {
	state := &w.state
	*state, w.firstWritten = *w.built, math.MaxUint64
	state.unindexed, state.otherNames = slices.Clone(state.unindexed), w.sealedNames
	if w.sealedDiscarded > state.trimmed {
		state.trimmed, w.changed = w.sealedDiscarded, true
	}
	for _, chunk := range w.chunks {
		if chunk.number == state.end {
			state.end, state.unindexed = state.end+1, append(state.unindexed, chunkSummary{})
		}
		info := &state.unindexed[len(state.unindexed)-1]
		rc.grow(w, chunk.bytes-info.bytes)
		state.messages, state.newest, *info = state.messages+chunk.messages-info.messages, chunk.newest, chunk.chunkSummary
		if chunk.number == state.first {
			state.head = chunk.chunkSummary
		}
		rc.put(recordedChunkKey(w.lineage, chunk.number), chunk.data)
		w.firstWritten, rc.budget = min(w.firstWritten, chunk.number), rc.budget+1
	}
}

// giveWay deletes the oldest chunks of all recordings, until they fit in the room that the rest of the store leaves.
func (rc *recordingCommit) giveWay() error {
	for room := rc.store.roomForRecordings() - rc.store.recordings.builtSize.Load(); rc.recordedGrown > room; {
		var oldest *recordingWrite
		for _, w := range rc.recordings {
			if rc.mayTrim(w) && (oldest == nil || w.state.head.newest < oldest.state.head.newest) {
				oldest = w
			}
		}
		if oldest == nil {
			break
		}
		if err := rc.trim(oldest); err != nil {
			return err
		}
	}
	return nil
}

// mayTrim spares what this commit writes, so that a message is on the disk when it is acknowledged.
func (rc *recordingCommit) mayTrim(w *recordingWrite) bool {
	return rc.budget > 0 && !w.isStuck && w.state.first < min(w.state.end, w.firstWritten)
}

// trim deletes the oldest chunk, without reading it.
func (rc *recordingCommit) trim(w *recordingWrite) (err error) {
	state := &w.state
	if w.isStuck = state.first == state.end-1 && !w.release(state.first); w.isStuck {
		return nil
	}
	rc.deletes, rc.budget = append(rc.deletes, op{key: recordedChunkKey(w.lineage, state.first)}), rc.budget-1
	rc.grow(w, -state.head.bytes)
	state.messages, state.trimmed, state.trimmedAt = state.messages-state.head.messages, max(state.trimmed, state.head.newest), rc.recordedUntil
	if group := state.first / chunksPerIndex; (state.first+1)%chunksPerIndex == 0 && group < state.indexed {
		if err := rc.loadHeadIndex(w, group); err != nil {
			return err
		}
		rc.deletes = append(rc.deletes, op{key: recordingIndexKey(w.lineage, group)})
		rc.grow(w, -w.headIndex.bytes)
	}
	state.first++
	switch group := state.first / chunksPerIndex; {
	case state.first == state.end: // the counts are off only if an index was lost
		rc.grow(w, -state.bytes)
		state.messages, state.head = 0, chunkSummary{}
	case group >= state.indexed:
		state.head = state.unindexed[state.first-state.indexed*chunksPerIndex]
	default:
		if err = rc.loadHeadIndex(w, group); err == nil {
			state.head = w.headIndex.chunks[state.first%chunksPerIndex]
		}
	}
	return err
}

func (rc *recordingCommit) loadHeadIndex(w *recordingWrite, group uint64) (err error) {
	if w.headIndex == nil || w.headIndex.group != group {
		w.headIndex, err = rc.store.readIndex(rc.txn, w.lineage, group)
	}
	return err
}

// release has the last chunk take no more messages. It reports false if that has some which are not committed yet.
func (r *Recording) release(number uint64) bool {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if r.open != nil && len(r.open.chunks) > 0 {
		return r.open.chunks[0].number != number
	}
	r.closeChunk()
	return true
}

// forget takes an empty recording out of the store's memory, if it has been dropped.
func (r *Recording) forget() bool {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	all := r.store.recordings.byLineage
	if !r.dropped || r.open != nil || all[r.lineage] != r {
		return false
	}
	delete(all, r.lineage)
	return true
}

// addIndexes indexes the groups whose chunks earlier commits have completed.
func (rc *recordingCommit) addIndexes(w *recordingWrite) error {
	for state := &w.state; len(state.unindexed) > chunksPerIndex && (state.indexed+1)*chunksPerIndex <= w.firstWritten; {
		if state.first < (state.indexed+1)*chunksPerIndex {
			x, err := rc.store.buildIndex(rc.txn, w.lineage, state.indexed, state.first)
			if err != nil {
				return err
			}
			x.chunks = state.unindexed[:chunksPerIndex]
			record := x.encode()
			rc.put(recordingIndexKey(w.lineage, state.indexed), record)
			rc.grow(w, int64(len(record)))
		}
		state.indexed, state.unindexed, w.changed = state.indexed+1, state.unindexed[chunksPerIndex:], true
	}
	return nil
}

// buildIndex reads the chunks of a group, from first on. If one is lost, the index lets no reader skip the group.
func (s *Store) buildIndex(txn *badger.Txn, lineage, group, first uint64) (*recordingIndex, error) {
	x, isWhole := &recordingIndex{group: group, chunks: make([]chunkSummary, chunksPerIndex)}, true
	var d chunkDecoder
	var newest int64
	var tokens []uint32
	known := map[uint32]struct{}{}
	for i := range x.chunks {
		number, info := group*chunksPerIndex+uint64(i), &x.chunks[i]
		if info.oldest, info.newest = newest, newest; number < first {
			continue
		}
		data, err := s.readRecorded(txn, recordedChunkKey(lineage, number))
		if err != nil {
			return nil, err
		}
		var oldest int64
		for d.begin(data); d.next(); info.messages++ {
			oldest, newest = cmp.Or(oldest, d.Stamp), d.Stamp
		}
		info.oldest, info.newest, info.bytes, isWhole = cmp.Or(oldest, newest), newest, int64(len(data)), isWhole && data != nil && d.err == nil
		for _, source := range d.sources {
			tokens = appendTokens(tokens[:0], source.Name)
			for _, token := range tokens {
				known[token] = struct{}{}
			}
		}
	}
	if isWhole {
		tokens = tokens[:0]
		for token := range known {
			tokens = append(tokens, token)
		}
		x.names = y.NewFilter(tokens, bitsPerToken)
	}
	return x, nil
}

// recordingsCommitted shows readers what a batch has recorded.
func (s *Store) recordingsCommitted(b *batch) {
	all := &s.recordings
	for _, w := range b.recordings {
		w.stored.Store(new(w.state))
	}
	all.size.Add(b.recordedGrown)
	s.mu.Lock()
	defer s.mu.Unlock()
	if all.complete = max(all.complete, b.recordedUntil); len(b.recordings) > 0 {
		wait.Wake(all.committed)
	}
	if b.mustTrimMore {
		all.trimDue = true
		s.wrote(0, nil)
	}
}

// loadRecordings drops those whose rule has ended, and keeps the stamps from going back behind any that is stored.
func (s *Store) loadRecordings(txn *badger.Txn, into *Snapshot) error {
	all, inForce := &s.recordings, map[uint64]bool{}
	for _, rule := range into.Rules.RecordRules() {
		inForce[rule.Lineage] = true
	}
	var ended []*Recording
	err := scan(txn, keyRecording, func(key, record []byte) error {
		d := decoder{data: record}
		state := d.recordingState()
		if d.err != nil {
			return fmt.Errorf("%s: %w", describeKey(key), d.err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if r := s.addRecording(lastNumber(key), state); !inForce[r.lineage] {
			ended = append(ended, r)
		}
		all.size.Add(state.bytes)
		all.builtSize.Add(state.bytes)
		all.clock, all.trimDue = max(all.clock, state.newest, state.trimmed, state.trimmedAt), true
		return nil
	})
	for _, r := range ended {
		r.Drop()
	}
	err = cmp.Or(err, scanJSON(txn, keyReplay, &into.Replays, nil))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, replay := range into.Replays {
		all.clock = max(all.clock, replay.Saved)
	}
	return err
}
