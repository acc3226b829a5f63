package storagetest

import (
	"maps"
	"slices"

	"pgregory.net/rapid"

	"github.com/vtmq/vtmq/storage"
)

// A model is what the backend should hold.
type model struct {
	rig      *Fixture
	queues   []*modelQueue
	retained map[string]*storage.RetainedValue
	bodies   []*storage.Body // any of them may be stored again, even after its last holder has gone
	made     int
}

type modelQueue struct {
	*Consumer
	entries []storage.Entry // all that were ever appended
	head    uint64
}

var (
	someTopic = rapid.SampledFrom([]string{"a", "b", "c"})
	// The sizes lie on both sides of the limits at which a store may treat a body differently.
	someSize = rapid.SampledFrom([]int{0, 10, 10, 2000, 20_000, 70_000})
)

func agreesWithModel(t *rapid.T, r *Fixture) {
	m := &model{rig: r, retained: map[string]*storage.RetainedValue{}}
	for range 3 {
		m.queues = append(m.queues, &modelQueue{Consumer: r.NewSession(), head: 1})
	}
	steps := map[string]func(*rapid.T){
		"publish": m.publish, "store again": m.storeAgain, "clear": m.clear, "move": m.move,
		"advance": m.advance, "drop": m.drop, "read": m.read, "commit": func(*rapid.T) { r.Commit() },
		"commit to the log": func(*rapid.T) { r.CommitToLog() },
	}
	names := append(slices.Sorted(maps.Keys(steps)), "publish", "publish", "commit to the log", "commit to the log", "advance")
	for range 3 {
		for range rapid.IntRange(0, 30).Draw(t, "steps") {
			steps[rapid.SampledFrom(names).Draw(t, "step")](t)
		}
		m.reopen(t)
	}

	for _, q := range m.queues {
		q.Advance(q.Tail())
	}
	for topic := range m.retained {
		r.DeleteRetained(topic)
	}
	r.AwaitEmpty()
}

func (m *model) someQueue(t *rapid.T) *modelQueue {
	return m.queues[rapid.IntRange(0, len(m.queues)-1).Draw(t, "queue")]
}

func (m *model) publish(t *rapid.T) {
	m.made++
	body := Body(m.made, someSize.Draw(t, "size"))
	m.bodies = append(m.bodies, body)
	m.store(t, body)
}

func (m *model) storeAgain(t *rapid.T) {
	if len(m.bodies) > 0 {
		m.store(t, m.bodies[rapid.IntRange(0, len(m.bodies)-1).Draw(t, "body")])
	}
}

func (m *model) store(t *rapid.T, body *storage.Body) {
	for range rapid.IntRange(0, 3).Draw(t, "queues") {
		q := m.someQueue(t)
		q.Append(Entry(body))
		q.entries = append(q.entries, Entry(body))
	}
	for _, topic := range rapid.SliceOfN(someTopic, 0, 2).Draw(t, "topics") {
		m.retained[topic] = Retained(topic, body)
		m.rig.SaveRetained(m.retained[topic])
	}
}

func (m *model) clear(t *rapid.T) {
	topic := someTopic.Draw(t, "topic")
	delete(m.retained, topic)
	m.rig.DeleteRetained(topic)
}

func (m *model) move(t *rapid.T) {
	from, to := someTopic.Draw(t, "from"), someTopic.Draw(t, "to")
	if value, ok := m.retained[from]; ok {
		delete(m.retained, from)
		m.rig.DeleteRetained(from)
		m.retained[to] = Retained(to, value.Body)
		m.rig.SaveRetained(m.retained[to])
	}
}

func (m *model) advance(t *rapid.T) {
	q := m.someQueue(t)
	q.head = rapid.Uint64Range(q.head, q.Tail()).Draw(t, "head")
	if next := rapid.Uint64Range(q.head, q.Tail()).Draw(t, "next"); next > q.head {
		q.Advance(next, storage.Inflight{Seq: q.head, PacketID: uint16(q.head)})
	} else {
		q.Advance(next)
	}
}

func (m *model) drop(t *rapid.T) {
	q := m.someQueue(t)
	q.Drop()
	m.rig.DeleteSession(q.ID)
	*q = modelQueue{Consumer: m.rig.NewSession(), head: 1}
}

func (m *model) read(t *rapid.T) {
	q := m.someQueue(t)
	seq := rapid.Uint64Range(q.head, q.Tail()).Draw(t, "seq")
	q.Expect(seq, q.entries[seq-1:]...)
}

func (m *model) reopen(t *rapid.T) {
	m.rig.Reopen()
	Equal(t, "number of sessions", len(m.rig.Snapshot.Sessions), len(m.queues))
	for _, q := range m.queues {
		want := q.Progress()
		q.Consumer = m.rig.Consumer(q.ID)
		Equal(t, "progress", q.Progress(), want)
		q.Expect(q.head, q.entries[q.head-1:]...)
	}
	ExpectRetained(t, m.rig.Values(), slices.Collect(maps.Values(m.retained))...)

	m.bodies = nil
	for _, value := range m.rig.Values() {
		m.retained[value.Name], m.bodies = value, append(m.bodies, value.Body)
	}
}
