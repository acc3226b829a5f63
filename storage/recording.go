package storage

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Each recorded message has a stamp: the time in Unix nanoseconds, or one more than the last stamp if that is
// higher. So stamps order the messages of all recordings whatever the clock does, and a place in them is one
// number. A message that is in several recordings has the same stamp in each, by which a reader gives it once.

// maxRecordedChunk is the size at which a chunk takes no more messages.
const maxRecordedChunk = 64 << 10

// RecordingLimits say what a Recording keeps. Either is off when it is zero.
type RecordingLimits struct {
	Keep    time.Duration
	MaxSize int64
}

// isFull keeps chunks small beside the limits, since a chunk is deleted whole.
func (l RecordingLimits) isFull(c *recordedChunk, stamp int64) bool {
	return len(c.data) >= maxRecordedChunk || l.MaxSize > 0 && int64(len(c.data)) >= max(l.MaxSize/16, largeValue) ||
		l.Keep > 0 && stamp-c.oldest > int64(l.Keep/100)
}

// isPast reports whether the oldest chunk of a recording has to go.
func (l RecordingLimits) isPast(state *recordingState, now int64) bool {
	return state.first < state.end &&
		(state.head.newest <= state.trimmed || l.MaxSize > 0 && state.bytes > l.MaxSize || l.Keep > 0 && now-state.head.newest > int64(l.Keep))
}

// A RecordedSource is the name that a recorded message arrived on, and who published it.
type RecordedSource struct {
	Name      string
	Publisher virtualtopic.Client
}

// A RecordingSummary is what a Recording holds on the disk. The stamps are 0 while it is empty.
type RecordingSummary struct {
	Messages, Bytes int64
	Oldest, Newest  int64
}

// A Recording is the messages that the record rules of one lineage have kept.
type Recording struct {
	store   *Store
	lineage uint64
	stored  atomic.Pointer[recordingState] // as of the last commit, and never changed

	// Store.mu guards these.
	limits     RecordingLimits // those of its rule, with no more than quota for MaxSize
	maxSize    int64
	quota      int64
	dropped    bool
	discarded  int64          // the messages up to this stamp are to be deleted
	nextChunk  uint64         // the number that the next new chunk gets
	chunk      *recordedChunk // the one that takes messages, or nil
	lastSize   int            // of the chunk before it
	sources    map[RecordedSource]uint64
	otherNames []string        // replaced, and never changed
	open       *recordingWrite // nil unless it is in the open batch

	// Only the committer touches these.
	built     *recordingState // as the last commit leaves it, which may not be applied yet
	headIndex *recordingIndex // the last that trimming has read
}

// recordings is the part of a Store that they have in common.
type recordings struct {
	// Recordings give way to all else, so these bytes are counted apart from the store's own.
	size, waiting atomic.Int64
	builtSize     atomic.Int64 // size once all commits are applied
	committed     chan struct{}
	now           func() time.Time

	// Store.mu guards these.
	byLineage map[uint64]*Recording
	clock     int64 // the last stamp given out
	newest    int64 // the stamp of the last message
	complete  int64 // every message up to this stamp is committed
	trimDue   bool
}

func (all *recordings) init() {
	all.committed, all.now, all.byLineage = make(chan struct{}, 1), time.Now, map[uint64]*Recording{}
}

// stamp needs Store.mu.
func (all *recordings) stamp(now time.Time) int64 {
	all.clock = max(all.clock+1, now.UnixNano())
	return all.clock
}

// OpenRecording implements Recordings.
func (s *Store) OpenRecording(lineage uint64) *Recording {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.recordings.byLineage[lineage]
	if r == nil {
		r = s.addRecording(lineage, new(recordingState))
	}
	r.dropped = false
	return r
}

func (s *Store) addRecording(lineage uint64, state *recordingState) *Recording {
	r := &Recording{store: s, lineage: lineage, built: state, nextChunk: state.end, otherNames: state.otherNames, sources: map[RecordedSource]uint64{}}
	r.stored.Store(state)
	s.recordings.byLineage[lineage] = r
	return r
}

// Record implements Recordings.
func (s *Store) Record(into []*Recording, source *RecordedSource, m *message.Message) Ticket {
	now := s.recordings.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	all, size := &s.recordings, 0
	all.newest = all.stamp(now)
	for _, r := range into {
		if !r.dropped {
			size += r.append(all.newest, now, source, m)
		}
	}
	if all.waiting.Add(int64(size)) > eagerBytes {
		wait.Wake(s.urgent)
	}
	return s.wrote(-entryCost, nil)
}

func (r *Recording) append(stamp int64, now time.Time, source *RecordedSource, m *message.Message) (size int) {
	if r.chunk != nil && r.limits.isFull(r.chunk, stamp) {
		r.closeChunk()
	}
	if r.chunk == nil {
		r.chunk = &recordedChunk{number: r.nextChunk, data: make([]byte, 0, r.lastSize+r.lastSize/4), chunkSummary: chunkSummary{oldest: stamp}}
		r.nextChunk++
	}
	c, w := r.chunk, r.list()
	if len(w.chunks) == 0 || w.chunks[len(w.chunks)-1] != c {
		w.chunks = append(w.chunks, c)
	}
	number, known := r.sources[*source]
	if !known {
		number = uint64(len(r.sources))
		r.sources[*source] = number
	} else {
		source = nil
	}
	before := len(c.data)
	c.data = appendRecorded(c.data, stamp-c.newest, stamp/int64(time.Millisecond)-now.UnixMilli(), number, source, m)
	c.newest, c.messages, c.bytes = stamp, c.messages+1, int64(len(c.data))
	return len(c.data) - before
}

func (r *Recording) closeChunk() {
	if r.chunk != nil {
		r.chunk, r.lastSize = nil, min(len(r.chunk.data), maxRecordedChunk)
		clear(r.sources)
	}
}

// list puts the recording in the open batch, unless it is there.
func (r *Recording) list() *recordingWrite {
	if r.open == nil {
		r.open = &recordingWrite{Recording: r}
		r.store.open.recordings = append(r.store.open.recordings, r.open)
	}
	return r.open
}

// SetLimits takes effect at the next commit of a message, or the next TrimRecordings.
func (r *Recording) SetLimits(limits RecordingLimits) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.limits, r.maxSize = limits, limits.MaxSize
	r.applyQuota()
}

// SetQuota bounds the size further, or with 0 no longer.
func (r *Recording) SetQuota(bytes int64) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.quota = bytes
	r.applyQuota()
}

func (r *Recording) applyQuota() {
	r.limits.MaxSize = min(cmp.Or(r.maxSize, r.quota), cmp.Or(r.quota, r.maxSize))
}

// OtherNames are filters for the messages that arrived, through a forward, on names that the rule does not match.
// By these they are found once that forward has gone.
func (r *Recording) OtherNames() []string {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.otherNames
}

// AddOtherName is stored with the next message. Past a few filters, the last is widened to take in the new one.
func (r *Recording) AddOtherName(filter string) {
	const most = 16
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	names := r.otherNames
	if slices.ContainsFunc(names, func(known string) bool { return topic.Covers(known, filter) }) {
		return
	} else if len(names) == most {
		names, filter = names[:most-1], topic.Span(names[most-1], filter)
	}
	r.otherNames = append(slices.Clip(names), filter)
}

// Summary does not wait for the disk.
func (r *Recording) Summary() RecordingSummary {
	state := r.stored.Load()
	if state.first == state.end {
		return RecordingSummary{}
	}
	return RecordingSummary{state.messages, state.bytes, state.head.oldest, state.newest}
}

// IsEmpty reports whether the recording has no message, nor any that waits for its commit.
func (r *Recording) IsEmpty() bool {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.stored.Load().first == r.nextChunk
}

// Drop deletes the recording, in the background. It takes no more messages unless it is opened again.
func (r *Recording) Drop() {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	r.dropped, r.discarded = true, s.recordings.clock
	r.closeChunk()
	r.list()
	s.wrote(0, nil)
}

// TrimRecordings implements Recordings.
func (s *Store) TrimRecordings() {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, now := &s.recordings, s.recordings.now().UnixNano()
	all.trimDue = all.trimDue || all.size.Load() > s.roomForRecordings()
	for _, r := range all.byLineage {
		all.trimDue = all.trimDue || r.limits.isPast(r.stored.Load(), now)
	}
	if all.trimDue {
		s.wrote(0, nil)
	}
}

// roomForRecordings is four fifths of what the rest of the store could still take before it refuses long queues.
// The disk is given back some seconds after a delete, and the last fifth covers that. On a small disk, a fifth can
// fill sooner, so recordings first leave three quarters of it alone, up to reclaimMargin.
func (s *Store) roomForRecordings() int64 {
	const reclaimMargin = 512 << 20
	used, total := s.size.Load()+s.waiting.Load(), int64(math.MaxInt64)
	if s.options.MaxSize > 0 {
		total = s.options.MaxSize
	}
	if s.options.MinFree > 0 {
		onDisk := s.Size() + s.free.Load() - s.reserve(0)
		total = min(total, onDisk-min(max(onDisk-used, 0)/4*3, reclaimMargin))
	}
	return max(total/10*9-used, 0) / 5 * 4
}

// RecordingClock implements Recordings.
func (s *Store) RecordingClock() (now, complete int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := &s.recordings
	if now = all.stamp(all.now()); all.newest <= all.complete {
		all.complete = now
	}
	return now, all.complete
}

// RecordingsChanged implements Recordings.
func (s *Store) RecordingsChanged() chan struct{} { return s.recordings.committed }
