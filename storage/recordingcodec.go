package storage

import (
	"strings"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A recording is chunks that are numbered without gaps, an index for each group of them, and a state.
// All are found by key, so deleted ones are never scanned. In the encoding of codec.go:
//
//	chunk   for each message: its stamp less the one before, how many milliseconds that was ahead of the clock, the
//	        number of its source in this chunk, the source's name, client and user if the number is new, body
//	infos   their number, then for each chunk: its oldest stamp less the newest before, its newest less its oldest, messages, bytes
//	index   infos, a Bloom filter of the tokens of the group's names
//	state   first, end and indexed; messages, bytes, newest, trimmed and trimmedAt; infos for head; infos for unindexed;
//	        the number of other names, and each
const (
	chunksPerIndex = 64
	bitsPerToken   = 12 // a filter with one token reads about one group in 250 in vain
)

func recordedChunkKey(lineage, number uint64) string {
	return numberKey(numberKey(keyRecorded, lineage)+partChunk, number)
}

func recordingIndexKey(lineage, group uint64) string {
	return numberKey(numberKey(keyRecorded, lineage)+partIndex, group)
}

// A chunkSummary is all that finding a time and trimming need to know of a chunk.
type chunkSummary struct {
	oldest, newest  int64
	messages, bytes int64
}

// A recordedChunk is one that is being written. Until it is large enough for the value log, each commit
// writes it again with what has been added, so that slow traffic does not leave a key for each message.
type recordedChunk struct {
	number uint64
	data   []byte
	chunkSummary
}

// A recordingIndex describes a group of chunks.
type recordingIndex struct {
	group  uint64
	chunks []chunkSummary
	names  y.Filter // empty if they are not known
	bytes  int64    // its own size in the store
}

func (x *recordingIndex) newest() int64 { return x.chunks[len(x.chunks)-1].newest }

// A recordingState says what a recording has on the disk.
type recordingState struct {
	first, end      uint64 // its chunks
	indexed         uint64 // the groups before this one have had their index
	messages, bytes int64
	newest          int64
	// The messages up to the stamp trimmed have been deleted, the last of them at the stamp trimmedAt.
	trimmed, trimmedAt int64
	head               chunkSummary   // of the chunk first
	unindexed          []chunkSummary // from the group indexed on
	otherNames         []string       // see Recording.OtherNames
}

func appendRecorded(out []byte, sinceLast, aheadMilli int64, sourceNumber uint64, newSource *RecordedSource, m *message.Message) []byte {
	out = appendNumbers(out, uint64(sinceLast), uint64(aheadMilli), sourceNumber)
	if newSource != nil {
		out = appendClient(appendBytes(out, newSource.Name), newSource.Publisher)
	}
	return appendBody(out, m)
}

// A chunkDecoder goes through the messages of a chunk.
type chunkDecoder struct {
	decoder
	Recorded
	text    string // a copy of the chunk, of which the sources' strings are parts
	sources []RecordedSource
	source  int // that of the current message
}

// begin takes a chunk's bytes for good.
func (d *chunkDecoder) begin(data []byte) {
	*d = chunkDecoder{decoder: decoder{data: data}, text: string(data), sources: d.sources[:0]}
}

func (d *chunkDecoder) string() string {
	size := len(d.bytes())
	end := len(d.text) - len(d.data)
	return d.text[end-size : end]
}

// next reports whether there is another message.
func (d *chunkDecoder) next() bool {
	if len(d.data) == 0 {
		return false
	}
	d.Stamp += int64(d.number())
	d.aheadMilli = int64(d.number())
	switch number := d.number(); {
	case number > uint64(len(d.sources)):
		d.fail()
	case number == uint64(len(d.sources)):
		var s RecordedSource
		s.Name, s.Publisher.ID, s.Publisher.User = d.string(), d.string(), d.string()
		d.sources = append(d.sources, s)
		fallthrough
	default:
		d.source, d.RecordedSource = int(number), &d.sources[number]
	}
	d.Message = d.body()
	return d.err == nil
}

func appendInfos(out []byte, infos ...chunkSummary) []byte {
	out = appendNumbers(out, uint64(len(infos)))
	var before int64
	for _, c := range infos {
		out, before = appendNumbers(out, uint64(c.oldest-before), uint64(c.newest-c.oldest), uint64(c.messages), uint64(c.bytes)), c.newest
	}
	return out
}

func (d *decoder) infos() []chunkSummary {
	infos := make([]chunkSummary, d.count())
	var before int64
	for i := range infos {
		c := &infos[i]
		c.oldest = before + int64(d.number())
		c.newest, c.messages, c.bytes = c.oldest+int64(d.number()), int64(d.number()), int64(d.number())
		before = c.newest
	}
	return infos
}

func (x *recordingIndex) encode() []byte { return append(appendInfos(nil, x.chunks...), x.names...) }

// recordingIndex reads the rest of the record.
func (d *decoder) recordingIndex(group uint64) *recordingIndex {
	x := &recordingIndex{group: group, bytes: int64(len(d.data))}
	if x.chunks, x.names = d.infos(), d.data; len(x.chunks) != chunksPerIndex {
		d.fail()
	}
	return x
}

func (s *recordingState) encode() []byte {
	out := appendNumbers(nil, s.first, s.end, s.indexed, uint64(s.messages), uint64(s.bytes), uint64(s.newest), uint64(s.trimmed), uint64(s.trimmedAt))
	out = appendNumbers(appendInfos(appendInfos(out, s.head), s.unindexed...), uint64(len(s.otherNames)))
	for _, filter := range s.otherNames {
		out = appendBytes(out, filter)
	}
	return out
}

func (d *decoder) recordingState() *recordingState {
	s := &recordingState{
		first: d.number(), end: d.number(), indexed: d.number(), messages: int64(d.number()), bytes: int64(d.number()),
		newest: int64(d.number()), trimmed: int64(d.number()), trimmedAt: int64(d.number()),
	}
	head := d.infos()
	if s.unindexed = d.infos(); len(head) != 1 || s.first > s.end || s.indexed*chunksPerIndex+uint64(len(s.unindexed)) != s.end {
		d.fail()
		return s
	}
	s.head = head[0]
	for range d.count() {
		s.otherNames = append(s.otherNames, string(d.bytes()))
	}
	return s
}

// appendTokens appends a hash for each level of a name or filter at its depth, and for each run of levels from the
// start. It leaves out those with a wildcard. So a name has all the tokens of each filter that matches it.
func appendTokens(tokens []uint32, name string) []uint32 {
	const oddMultiplier = 0x9e3779b1
	var path, depth uint32
	isLiteral := true
	for level := range strings.SplitSeq(name, "/") {
		if depth++; level == topic.Single || level == topic.Rest {
			isLiteral = false
			continue
		}
		hash := y.Hash([]byte(level))
		if tokens, path = append(tokens, hash+depth*oddMultiplier), (path^path>>15)*oddMultiplier+hash+depth; isLiteral && depth > 1 {
			tokens = append(tokens, path)
		}
	}
	return tokens
}
