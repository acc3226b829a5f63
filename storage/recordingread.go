package storage

import (
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// loadsPerRead bounds the work of one Read. Each load is of at most one chunk and a few indexes.
const loadsPerRead = 64

// A Recorded is a message from a recording. Its bytes may be kept, and keep those of its chunk.
type Recorded struct {
	*RecordedSource
	message.Message
	Stamp int64

	aheadMilli int64
}

// UnixMilli is when the message was recorded, by the clock of that moment.
func (m *Recorded) UnixMilli() int64 { return m.Stamp/int64(time.Millisecond) - m.aheadMilli }

// A RecordingQuery picks messages from some recordings.
type RecordingQuery struct {
	Lineages []uint64
	// Filters match the names that are wanted.
	Filters []string
	// From is the lowest stamp that is wanted.
	From int64
	// Began is the stamp at which the reader first asked. What was deleted before that is no Gap.
	Began int64
}

// A Gap is a span of stamps whose messages one recording no longer had when a reader came to them.
type Gap struct {
	Lineage  uint64
	From, To int64
	// Damaged is how many could not be read. It is 0 if they were deleted.
	Damaged int64
}

// A RecordingReader gives the messages of some recordings in the order of their stamps, each once.
// It holds up to one chunk of each in memory, and nothing in the store. It belongs to one goroutine.
type RecordingReader struct {
	// Next is the lowest stamp that it has not passed.
	Next int64
	// Gaps is for the caller to take.
	Gaps []Gap

	store   *Store
	query   RecordingQuery
	tokens  [][]uint32 // of each filter
	cursors []*recordingCursor
}

// A recordingCursor is a reader's place in one recording.
type recordingCursor struct {
	lineage uint64
	// at is the stamp of the current message if isReady. Otherwise nothing that is wanted lies before it.
	at      int64
	isReady bool
	chunk   chunkDecoder
	wanted  []bool // for each of the chunk's sources

	state   *recordingState // nil until it is read in this transaction
	index   *recordingIndex
	group   uint64 // no earlier one has anything from at on
	isFound bool   // group has been searched for
}

// ReadRecordings implements Recordings.
func (s *Store) ReadRecordings(q RecordingQuery) *RecordingReader {
	r := &RecordingReader{Next: q.From, store: s, query: q}
	for _, filter := range q.Filters {
		r.tokens = append(r.tokens, appendTokens(nil, filter))
	}
	for _, lineage := range q.Lineages {
		r.cursors = append(r.cursors, &recordingCursor{lineage: lineage, at: q.From})
	}
	return r
}

// Read visits the next messages before the stamp end, until visit returns false or some work has been done. All
// before end must be committed. It has come to the end once Next has. visit must not keep the Recorded itself.
func (r *RecordingReader) Read(end int64, visit func(*Recorded) (more bool)) error {
	return r.store.db.View(func(txn *badger.Txn) error {
		for _, c := range r.cursors {
			c.state = nil
		}
		for loads := 0; ; {
			var first *recordingCursor
			for _, c := range r.cursors {
				if first == nil || c.at < first.at {
					first = c
				}
			}
			switch {
			case first == nil || first.at >= end:
				r.Next = max(r.Next, end)
				return nil
			case first.isReady:
				more := first.at < r.Next || visit(&first.chunk.Recorded)
				r.Next = max(r.Next, first.at+1)
				if first.at++; !r.step(first) {
					first.chunk.begin(nil)
				}
				if !more {
					return nil
				}
			case loads == loadsPerRead:
				r.Next = max(r.Next, first.at)
				return nil
			default:
				if err := r.load(txn, first, end); err != nil {
					return err
				}
				loads++
			}
		}
	})
}

// step goes to the next message of the chunk that is wanted, and reports whether there is one.
func (r *RecordingReader) step(c *recordingCursor) bool {
	for d := &c.chunk; d.next(); {
		if d.source == len(c.wanted) {
			c.wanted = append(c.wanted, slices.ContainsFunc(r.query.Filters, func(filter string) bool { return topic.Overlap(filter, d.Name) }))
		}
		if d.Stamp < c.at {
			continue
		}
		if c.at = d.Stamp; c.wanted[d.source] {
			c.isReady = true
			return true
		}
		c.at++
	}
	c.isReady = false
	return false
}

// load takes a cursor further: to its next message, or past some that are not wanted.
func (r *RecordingReader) load(txn *badger.Txn, c *recordingCursor, end int64) error {
	if c.state == nil {
		c.state = new(recordingState)
		if _, err := decodeIfPresent(txn, numberKey(keyRecording, c.lineage), func(d *decoder) { c.state = d.recordingState() }); err != nil {
			return err
		}
	}
	state := c.state
	if c.at <= state.trimmed {
		if state.trimmedAt > r.query.Began {
			r.Gaps = append(r.Gaps, Gap{Lineage: c.lineage, From: c.at, To: state.trimmed})
		}
		c.at = state.trimmed + 1
	}
	if c.at > state.newest || state.first == state.end {
		c.at = max(c.at, end)
		return nil
	}
	if err := r.findGroup(txn, c); err != nil {
		return err
	}
	infos := state.unindexed
	if c.group < state.indexed {
		if infos = c.index.chunks; c.index.newest() < c.at || !r.mayWant(c.index) {
			c.at, c.group = max(c.at, c.index.newest()+1), c.group+1
			return nil
		}
	}
	i := sort.Search(len(infos), func(i int) bool { return infos[i].newest >= c.at })
	if i == len(infos) {
		return ErrDamaged
	} else if infos[i].oldest >= end {
		c.at = infos[i].oldest
		return nil
	}
	key := recordedChunkKey(c.lineage, c.group*chunksPerIndex+uint64(i))
	data, err := r.store.readRecorded(txn, key)
	if err != nil {
		return err
	}
	c.chunk.begin(data)
	if c.wanted = c.wanted[:0]; !r.step(c) {
		if infos[i].newest >= end && data != nil && c.chunk.err == nil { // the rest of it is still being committed
			c.at = max(c.at, end)
		} else if c.at <= infos[i].newest {
			r.Gaps = append(r.Gaps, Gap{c.lineage, c.at, infos[i].newest, max(infos[i].messages, 1)})
			c.at = infos[i].newest + 1
		}
		c.chunk.begin(nil)
	}
	return nil
}

// findGroup sets a cursor's group, and its index if that has one. Only the first call searches, since a cursor then goes from each group to the next.
func (r *RecordingReader) findGroup(txn *badger.Txn, c *recordingCursor) (err error) {
	state := c.state
	c.group = min(max(c.group, state.first/chunksPerIndex), state.indexed)
	for high := state.indexed; !c.isFound && c.group < high; {
		middle := (c.group + high) / 2
		if c.index, err = r.store.readIndex(txn, c.lineage, middle); err != nil {
			return err
		} else if c.index.newest() < c.at {
			c.group = middle + 1
		} else {
			high = middle
		}
	}
	if c.isFound = true; c.group == state.indexed {
		c.index = nil
	} else if c.index == nil || c.index.group != c.group {
		c.index, err = r.store.readIndex(txn, c.lineage, c.group)
	}
	return err
}

func (r *RecordingReader) mayWant(x *recordingIndex) bool {
	return len(x.names) == 0 || slices.ContainsFunc(r.tokens, func(tokens []uint32) bool {
		return !slices.ContainsFunc(tokens, func(token uint32) bool { return !x.names.MayContain(token) })
	})
}

// readIndex makes one that is lost again from its chunks.
func (s *Store) readIndex(txn *badger.Txn, lineage, group uint64) (*recordingIndex, error) {
	record, err := s.readRecorded(txn, recordingIndexKey(lineage, group))
	d := decoder{data: record}
	if x := d.recordingIndex(group); d.err == nil || err != nil {
		return x, err
	}
	return s.buildIndex(txn, lineage, group, 0)
}

// readRecorded returns a copy of a chunk or index. That is nil if it is missing, or damaged in a store that may go on without it.
func (s *Store) readRecorded(txn *badger.Txn, key string) (data []byte, err error) {
	_, err = get(txn, key, func(value []byte) error {
		if data = value; len(value) < largeValue { // a larger one is a copy already
			data = slices.Clone(value)
		}
		return nil
	})
	if errors.Is(err, ErrDamaged) {
		return nil, s.skip([]byte(key), err)
	}
	return data, err
}
