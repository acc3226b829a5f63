package storage_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func offlineFleet(r *st.Fixture, size int) []*st.Consumer {
	fleet := make([]*st.Consumer, size)
	for i := range fleet {
		fleet[i] = r.NewSession()
	}
	r.Commit()
	return fleet
}

func giveOffline(r *st.Fixture, fleet []*st.Consumer, entries ...storage.Entry) {
	r.BeginAtomic()
	defer r.EndAtomic()
	for _, entry := range entries {
		for _, c := range fleet {
			c.AppendOffline(entry)
		}
	}
}

// written is the size of the keys and values that a step changes.
func written(t *testing.T, r *st.Fixture, f *folder, step func()) (size int) {
	before := f.dump(t, "")
	step()
	r.Commit()
	for key, value := range before.Changes(f.dump(t, "")) {
		size += len(key) + len(value)
	}
	return size
}

func TestAMessageForManyOfflineQueuesIsWrittenOnce(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	fleet := offlineFleet(r, 4000)
	var entries []storage.Entry
	for _, step := range []struct {
		what string
		to   []*st.Consumer
		most int
	}{
		{"the first message", fleet[:3999], 4500},
		{"the next", fleet[:3999], 200},
		{"one for a part of them", fleet[:100], 400},
		{"one for all again, and a newcomer", fleet, 300},
		{"one for the part again", fleet[:100], 200},
		{"one for all but one", fleet[1:], 300},
	} {
		entries = append(entries, st.Entry(st.Body(len(entries), 100)))
		if size := written(t, r, f, func() { giveOffline(r, step.to, entries[len(entries)-1]) }); size > step.most {
			t.Errorf("%s wrote %d bytes, want at most %d", step.what, size, step.most)
		}
	}
	size, held := r.Size(), fleet[1].Bytes()
	r.Reopen()
	st.Equal(t, "Size", r.Size(), size)
	r.Consumer(fleet[0].ID).Expect(1, entries[:5]...)
	r.Consumer(fleet[3999].ID).Expect(1, entries[3], entries[5])
	c := r.Consumer(fleet[1].ID)
	c.Expect(1, entries...)
	st.Equal(t, "Bytes", c.Bytes(), held)
}

func TestMessagesPublishedAtOnceAreSharedWhateverTheirOrder(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	fleet, a, b := offlineFleet(r, 200), st.Entry(st.Body(1, 100)), st.Entry(st.Body(2, 100))
	size := written(t, r, f, func() {
		r.BeginAtomic()
		defer r.EndAtomic()
		for i := range fleet {
			fleet[i].AppendOffline(a)
			fleet[len(fleet)-1-i].AppendOffline(b)
		}
	})
	if size > 600 {
		t.Errorf("they wrote %d bytes", size)
	}
	fleet[199].Expect(1, a, b)
}

func TestAFollowerThatHasLeftKeepsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	fleet, own := offlineFleet(r, 100), st.Entry(st.Body(0, 2000))
	giveOffline(r, fleet, own)
	for n := range 20 {
		giveOffline(r, fleet[1:], st.Entry(st.Body(1+n, 2000)))
	}
	r.Commit()
	for _, c := range fleet[1:] {
		c.Advance(21)
	}
	st.Eventually(t, "only the first and the last are left", func() bool { r.Commit(); return r.Size() < 5000 })
	fleet[0].Expect(1, own)
}

func TestADroppedFollowerStaysEmptyWhileItsSessionIsStored(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	fleet := offlineFleet(r, 100)
	giveOffline(r, fleet, st.Entry(st.Body(1, 10)))
	r.Commit()
	fleet[0].Drop()
	r.Reopen()
	c := r.Consumer(fleet[0].ID)
	c.Expect(c.Progress().Next)
}

func TestADamagedSharedBodyKeepsItsPlaceInASalvage(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	fleet := offlineFleet(r, 100)
	before, lost, after := st.Entry(st.Body(1, 10)), st.Entry(st.Body(2, 10)), st.Entry(st.Body(3, 10))
	giveOffline(r, fleet, before, lost, after)
	r.Commit()
	st.Must(t, f.store.Plant(storage.Raw{"A" + number(1): nil, "B" + number(1) + number(1): nil}))
	r.Close()
	report, r, _ := salvage(t, f)
	st.Equal(t, "queued and losses", []int{report.Queued, len(report.Losses)}, []int{200, 100})
	entries, err := r.Consumer(fleet[0].ID).Read(1)
	st.Must(t, err)
	st.ExpectEntry(t, entries[0], before)
	st.Equal(t, "whether the second is damaged", entries[1].Body.Damaged(), true)
	st.ExpectEntry(t, entries[2], after)
}

// A fleetModel is what each of many queues should hold.
type fleetModel struct {
	t       *testing.T
	r       *st.Fixture
	f       *folder
	random  *rand.Rand
	fleet   []*st.Consumer
	entries map[uint64][]storage.Entry
	made    int
}

func TestSharedQueuesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &fleetModel{t: t, random: rand.New(rand.NewPCG(seed, 0)), entries: map[uint64][]storage.Entry{}}
			m.r, m.f = newRig(t)
			m.fleet = offlineFleet(m.r, 150)
			for round := range 4 {
				for range 60 {
					m.step()
				}
				m.reopen(round)
			}
			for _, c := range m.fleet {
				c.Advance(c.Tail())
			}
			m.r.AwaitEmpty()
		})
	}
}

func (m *fleetModel) step() {
	at := m.random.IntN(len(m.fleet))
	switch c, step := m.fleet[at], m.random.IntN(20); {
	case step < 9:
		audience := [][]*st.Consumer{m.fleet, m.fleet, m.fleet[:70], m.fleet[60:], m.fleet[at/2:], {c, c}}[m.random.IntN(6)]
		absent := m.random.IntN(2) * 50
		audience = slices.DeleteFunc(slices.Clone(audience), func(*st.Consumer) bool { return absent > 0 && m.random.IntN(absent) == 0 })
		giveOffline(m.r, audience, m.newEntry(audience))
	case step < 11:
		broadcast(m.r, m.fleet[at:], m.newEntry(m.fleet[at:]))
	case step < 14:
		for _, c := range m.fleet[at:] {
			next := c.Progress().Next
			c.Advance(min(c.Tail(), next+m.random.Uint64N(c.Tail()-next+3)))
		}
	case step < 15:
		c.Drop()
		m.r.DeleteSession(c.ID)
		m.fleet[at] = m.r.NewSession()
	case step < 17:
		next := c.Progress().Next
		m.expect(c, next+m.random.Uint64N(c.Tail()-next+1))
	default:
		m.r.Commit()
	}
}

func (m *fleetModel) newEntry(audience []*st.Consumer) storage.Entry {
	m.made++
	entry := st.Entry(st.Body(m.made, []int{10, 10, 10, 5000}[m.random.IntN(4)]))
	for _, c := range audience {
		m.entries[c.ID] = append(m.entries[c.ID], entry)
	}
	return entry
}

func (m *fleetModel) expect(c *st.Consumer, seq uint64) { c.Expect(seq, m.entries[c.ID][seq-1:]...) }

// reopen goes through a restart, a backup or a salvage in turn.
func (m *fleetModel) reopen(round int) {
	m.r.Commit()
	switch round % 4 {
	case 1:
		m.r, m.f = restore(m.t, bytes.NewReader(backUp(m.t, m.f)))
	case 2:
		var report storage.Report
		m.r.Close()
		report, m.r, m.f = salvage(m.t, m.f)
		st.Equal(m.t, "damaged", report.Damaged(), false)
	default:
		m.r.Reopen()
	}
	for i, old := range m.fleet {
		c := m.r.Consumer(old.ID)
		st.Equal(m.t, "progress", c.Progress(), old.Progress())
		m.fleet[i] = c
		m.expect(c, c.Progress().Next)
	}
}

// The records of shared queues are pinned like those in golden_test.go.
func TestTheLayoutOfSharedQueues(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	fleet := offlineFleet(r, 65)
	entry := func(payload string) storage.Entry {
		return st.Entry(storage.NewBody(&message.Message{Payload: []byte(payload), QoS: 1}))
	}
	giveOffline(r, fleet, entry("all"))
	st.Must(t, r.Wait(fleet[0].Append(entry("own"))))
	raw, err := f.store.Dump("A", "B", "C", "c", "q")
	st.Must(t, err)
	const beforePayload = "\x02\x03a/b\x00\x00\x00" + "\x00" + "\x02\x00\x00\x03"
	st.Equal(t, "records", raw, asRaw(map[string]string{
		"A" + number(1):                         "\x01\x01\x0e\x54" + "\x00\x01",
		"B" + number(1) + number(0):             "\x01" + beforePayload + "all",
		"C" + number(1) + number(0) + number(0): "\x01\x00" + strings.Repeat("\x01", 65),
		"c" + number(1) + number(1):             "\x00\x01\x00",
		"c" + number(1) + number(2):             "\x01" + beforePayload + "own",
		"q" + number(1):                         "\x00\x00\x01" + "\x01\x00\x01\x03" + "\x01\x00\x00\x0e" + "\x03\x1c\x01\x14" + "\x01",
	}))
}
