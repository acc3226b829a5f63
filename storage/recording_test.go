package storage_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A recorder is a store with the record rules 1 and 2, and a clock that the test moves.
type recorder struct {
	*st.Fixture
	t      *testing.T
	folder *folder
	now    atomic.Int64
}

func newRecorder(t *testing.T, maxSize int64) *recorder {
	r := &recorder{t: t, folder: newFolder(t)}
	r.folder.MaxSize = maxSize
	r.Fixture = st.NewFixture(t, r.folder)
	rule := func(name string) virtualtopic.Spec {
		return virtualtopic.Spec{Kind: virtualtopic.Record, Owner: virtualtopic.ByOperator, Topic: name}
	}
	change, err := virtualtopic.NewTable(nil, 0).Prepare(virtualtopic.Edit{Make: []virtualtopic.Spec{rule("#"), rule("a/#")}})
	st.Must(t, err)
	r.SaveRules(change)
	r.now.Store(time.Now().UnixNano())
	r.reopen()
	return r
}

func (r *recorder) reopen() {
	r.Reopen()
	r.folder.store.SetClock(func() time.Time { return time.Unix(0, r.now.Load()) })
}

func (r *recorder) record(name, payload string, lineages ...uint64) {
	var into []*storage.Recording
	for _, lineage := range lineages {
		into = append(into, r.OpenRecording(lineage))
	}
	r.Record(into, &storage.RecordedSource{Name: name, Publisher: virtualtopic.Client{ID: "of " + name}}, &message.Message{Payload: []byte(payload)})
}

// read lists the rest of what a reader has, each as its name and the first word of its payload. calls is how many reads that took.
func (r *recorder) read(reader *storage.RecordingReader) (lines []string, calls int) {
	r.Commit()
	for _, complete := r.RecordingClock(); reader.Next <= complete; calls++ {
		st.Must(r.t, reader.Read(complete+1, func(m *storage.Recorded) bool {
			st.Equal(r.t, "the publisher", m.Publisher.ID, "of "+m.Name)
			word, _, _ := bytes.Cut(m.Payload, []byte(" "))
			lines = append(lines, m.Name+" "+string(word))
			return true
		}))
	}
	return lines, calls
}

func (r *recorder) reader(filter string, from int64) *storage.RecordingReader {
	began, _ := r.RecordingClock()
	return r.ReadRecordings(storage.RecordingQuery{Lineages: []uint64{1, 2}, Filters: []string{filter}, From: from, Began: began})
}

func (r *recorder) all(filter string) []string {
	lines, _ := r.read(r.reader(filter, 0))
	return lines
}

// trim lets the store delete what is past its limits.
func (r *recorder) trim() {
	for range 3 {
		r.TrimRecordings()
		r.Commit()
	}
}

var padding = " " + strings.Repeat("x", 4096)

func TestRecordingsAgreeWithAList(t *testing.T) {
	t.Parallel()
	r, random := newRecorder(t, 0), rand.New(rand.NewPCG(1, 2))
	filters := []string{"#", "a/#", "+/3", "a/1", "b/+", "rare/+/x", "+/+/x", "none"}
	var lines []string
	marks := map[int]int64{0: 0} // a stamp for some lengths of lines
	follower, followed := r.reader("#", 0), []string(nil)
	for n := range 6000 {
		name, lineages := fmt.Sprint("b/", random.IntN(5)), []uint64{1}
		if random.IntN(2) == 0 {
			name, lineages = fmt.Sprint("a/", random.IntN(5)), [][]uint64{{1, 2}, {2}}[random.IntN(2)]
		} else if random.IntN(500) == 0 {
			name = fmt.Sprint("rare/", n, "/x")
		}
		r.record(name, fmt.Sprint(n, padding[:random.IntN(900)]), lineages...)
		lines = append(lines, fmt.Sprint(name, " ", n))
		r.now.Add(random.Int64N(int64(time.Second)))
		switch dice := random.IntN(2000); {
		case dice < 1:
			r.now.Add(-int64(time.Hour))
			r.reopen()
			follower = r.reader("#", follower.Next)
		case dice < 10:
			r.now.Add(-int64(time.Minute))
		case dice < 20:
			marks[len(lines)], _ = r.RecordingClock()
		case dice < 100:
			more, _ := r.read(follower)
			followed = append(followed, more...)
		case dice < 400:
			r.Commit()
		}
	}
	more, _ := r.read(follower)
	st.Equal(t, "what a reader got as it was recorded", append(followed, more...), lines)
	st.Equal(t, "there are indexes", len(r.folder.dump(t, "P\x00\x00\x00\x00\x00\x00\x00\x01i")) > 2, true)
	for from, stamp := range marks {
		for _, filter := range filters {
			got, _ := r.read(r.reader(filter, stamp))
			want := slices.DeleteFunc(slices.Clone(lines[from:]), func(line string) bool { return !topic.Overlap(filter, strings.Fields(line)[0]) })
			st.Equal(t, fmt.Sprint(filter, " from ", from), strings.Join(got, ","), strings.Join(want, ","))
		}
	}
}

func TestRecordedMessagesKeepTheTimeOfAClockThatStepsBack(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, 0)
	var want, got []int64
	for _, step := range []time.Duration{time.Second, -time.Hour, time.Second} {
		want = append(want, time.Unix(0, r.now.Add(int64(step))).UnixMilli())
		r.record("t", "", 1)
		r.reopen()
	}
	_, complete := r.RecordingClock()
	st.Must(t, r.reader("t", 0).Read(complete+1, func(m *storage.Recorded) bool {
		got = append(got, m.UnixMilli())
		return true
	}))
	st.Equal(t, "the times", got, want)
}

func TestANarrowReaderSkipsChunksAndDamageIsCounted(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, 0)
	for n := range 650 {
		r.record(fmt.Sprint("plant/", n%7, "/temp"), padding, 1)
		r.Commit()
	}
	r.record("plant/3/door", "open", 1)
	for _, filter := range []string{"plant/3/door", "+/+/door"} {
		lines, calls := r.read(r.reader(filter, 0))
		st.Equal(t, "the messages", lines, []string{"plant/3/door open"})
		st.Equal(t, "the reads of 64 chunks at most", calls, 1)
	}

	const prefix = "P\x00\x00\x00\x00\x00\x00\x00\x01"
	st.Must(t, r.folder.store.Plant(storage.Raw{
		prefix + "c\x00\x00\x00\x00\x00\x00\x00\x05": {0xff}, prefix + "i\x00\x00\x00\x00\x00\x00\x00\x02": nil,
	}))
	reader := r.reader("#", 0)
	lines, _ := r.read(reader)
	st.Equal(t, "the messages with one chunk and one index lost", len(lines), 650)
	st.Equal(t, "the damaged ones", []int64{int64(len(reader.Gaps)), reader.Gaps[0].Damaged}, []int64{1, 1})
}

func TestRecordingsAreTrimmedOldestFirst(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, 0)
	slow := r.reader("#", 0)
	r.OpenRecording(1).SetLimits(storage.RecordingLimits{MaxSize: 400 << 10})
	r.OpenRecording(2).SetLimits(storage.RecordingLimits{Keep: 100 * time.Second})
	for n := range 300 {
		r.record("b", fmt.Sprint(n, padding), 1)
		r.record("a", fmt.Sprint(n), 2)
		r.Commit()
		r.now.Add(int64(time.Second) + 1000)
	}
	r.trim()
	bySize, byAge := r.all("b"), r.all("a")
	st.Equal(t, "the oldest and newest that fit", []string{bySize[0], bySize[len(bySize)-1]}, []string{"b 201", "b 299"})
	st.Equal(t, "the oldest that is young enough", byAge[0], "a 201")
	st.Equal(t, "the count", r.OpenRecording(1).Summary().Messages, int64(len(bySize)))
	lines, _ := r.read(slow)
	st.Equal(t, "what a slow reader got, and its gaps", []int{len(lines), len(slow.Gaps)}, []int{len(bySize) + len(byAge), 2})
	late := r.reader("#", 0)
	r.read(late)
	st.Equal(t, "the gaps of a reader that came later", len(late.Gaps), 0)

	r.now.Add(int64(time.Hour))
	r.trim()
	r.record("a", "again", 2)
	st.Equal(t, "what is left after a silence", r.all("a"), []string{"a again"})

	r.OpenRecording(1).Drop()
	r.record("b", "new", 1)
	st.Equal(t, "what a dropped recording has when it is opened again", r.all("b"), []string{"b new"})
	r.OpenRecording(1).Drop()
	r.OpenRecording(2).Drop()
	r.trim()
	st.Equal(t, "the keys and bytes left", []int{len(r.folder.dump(t, "P")), len(r.folder.dump(t, "H")), len(r.folder.dump(t, "wP")), int(r.Size())}, []int{0, 0, 0, 0})
}

func TestRecordingsGiveWayBeforeTheStoreIsFull(t *testing.T) {
	t.Parallel()
	const maxSize = 1 << 20
	r := newRecorder(t, maxSize)
	for n := range 600 {
		r.record("t", fmt.Sprint(n, padding), uint64(1+n/500))
		st.Must(t, r.FullFor(storage.AnyQueue))
		r.Commit()
	}
	st.Must(t, r.NearlyFull())
	before := r.all("t")
	st.Equal(t, "most of the room is used", r.Size() > maxSize/2 && r.Size() < maxSize, true)

	queue := r.NewSession()
	for n := range 150 {
		queue.Append(st.Entry(st.Body(n, 4096)))
		st.Must(t, r.FullFor(storage.AnyQueue))
		r.Commit()
	}
	r.trim()
	after := r.all("t")
	st.Equal(t, "the newest are left", after, before[len(before)-len(after):])
	st.Equal(t, "the older recording has gone first", r.OpenRecording(1).Summary().Messages, int64(0))
	st.Equal(t, "all fits", r.Size() < maxSize && len(after) > 0, true)
}

func FuzzRecordedChunk(f *testing.F) {
	f.Add([]byte("\x05\x00\x00\x01t\x01c\x00\x02\x00\x00\x01p\x01\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if count := storage.DecodeRecorded(data); count > len(data) {
			t.Fatalf("%d messages in %d bytes", count, len(data))
		}
	})
}
