package session_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A fixture is sessions and one group on a real store. It does the broker's part, and its clients do the network's.
type fixture struct {
	t       *testing.T
	options storage.Options
	store   *storage.Store
	shared  *session.Shared
	group   *session.GroupQueue
	clients map[string]*client // those with a persistent session
	// editSnapshot, if set, changes what the next start reads from the store.
	editSnapshot func(*storage.Snapshot)
}

// run gives a test a fixture and a simulated clock. The test can thus wait until every goroutine is idle,
// and know that nothing more will be sent.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.NewTextHandler(t.Output(), nil))
		f := &fixture{t: t, options: storage.Options{Dir: t.TempDir(), MaxMessage: 1 << 20, Log: log}, clients: map[string]*client{}}
		f.open()
		t.Cleanup(f.close)
		test(t, f)
	})
}

func (f *fixture) open() {
	var err error
	f.store, err = storage.Open(f.options)
	st.Must(f.t, err)
	snapshot, err := f.store.Load()
	st.Must(f.t, err)
	if f.editSnapshot != nil {
		f.editSnapshot(&snapshot)
	}
	f.shared = &session.Shared{Store: f.store, Log: f.options.Log, OnRoom: func() {}}
	f.group = session.NewGroupQueue(f.shared, storage.Owner{Lineage: 1}, "group")
	bySession := map[uint64][]session.StoredSubqueue{}
	for _, q := range snapshot.Subqueues {
		switch {
		case !slices.ContainsFunc(snapshot.Sessions, func(s *storage.StoredSession) bool { return s.ID == q.Session }):
			f.group.Restore(q)
		case q.Lineage != 0:
			bySession[q.Session] = append(bySession[q.Session], session.StoredSubqueue{StoredSubqueue: q, GroupQueue: f.group})
		default:
			bySession[q.Session] = append(bySession[q.Session], session.StoredSubqueue{StoredSubqueue: q})
		}
	}
	for _, stored := range snapshot.Sessions {
		f.clients[stored.Client.ID].Session = session.Restore(f.shared, stored, bySession[stored.ID])
	}
}

func (f *fixture) close() {
	f.settle()
	st.Must(f.t, f.store.Close())
}

// restart detaches no session first, so the store holds what a crash after the last commit would leave.
func (f *fixture) restart() {
	f.close()
	time.Sleep(time.Millisecond) // stamps come from the clock
	f.open()
}

// settle returns when all writes are committed and the sessions have sent what they can.
func (f *fixture) settle() {
	for synctest.Wait(); !f.store.Committed(f.store.Latest()); synctest.Wait() {
		st.Must(f.t, f.store.Wait(f.store.Latest()))
	}
}

// wantEmptyStore requires that no message takes space any more.
func (f *fixture) wantEmptyStore() {
	f.t.Helper()
	f.settle()
	time.Sleep(time.Second)
	f.settle()
	st.Equal(f.t, "bytes in the store", f.store.Size(), 0)
}

// wantDrops requires that these are all the drops since the last start.
func (f *fixture) wantDrops(want drops) {
	f.t.Helper()
	got := drops{}
	for reason := range message.DropReasons {
		if total := f.shared.Drops.Total(reason); total > 0 {
			got[reason] = total
		}
	}
	st.Equal(f.t, "drops", got, want)
}

type drops map[message.Drop]int64

// A kind is what several messages have in common. Each also has a label, which starts its payload.
type kind struct {
	topic   string // "t" if empty
	qos     message.QoS
	rank    message.Rank
	padding int
	expiry  time.Duration
}

var (
	qos0 = kind{}
	qos1 = kind{qos: 1}
	qos2 = kind{qos: 2}
	// bulky is so large that a few dozen overflow a session's memory.
	bulky = kind{qos: 1, padding: 10_000}
)

func (k kind) begin(label string) (*message.Envelope, *session.Publication) {
	e := &message.Envelope{Name: cmp.Or(k.topic, "t"), QoS: 2}
	if k.rank != (message.Rank{}) {
		e.Ranking = &message.Ranking{Rank: k.rank}
	}
	m := &message.Message{Payload: []byte(label + " " + strings.Repeat(".", k.padding)), QoS: k.qos}
	if k.expiry != 0 {
		m.Expires = time.Now().Add(k.expiry).UnixMilli()
	}
	p := new(session.Publication)
	p.Begin([]string{e.Name}, m)
	return e, p
}

// numbers returns the labels from, from+1 and so on, short of to.
func numbers(from, to int) (labels []string) {
	for n := from; n < to; n++ {
		labels = append(labels, fmt.Sprint(n))
	}
	return labels
}

// A client is a session, with the far end of its connection.
type client struct {
	*session.Session
	f    *fixture
	link *link
	// denied is a topic that the client may not read.
	denied string
	// packetIDs has, by label, the packet ID that each message last came with.
	packetIDs map[string]uint16
}

func (f *fixture) cleanClient(name string) *client {
	return &client{Session: session.New(f.shared, f.store.NewID(), name, false), f: f, packetIDs: map[string]uint16{}}
}

func (f *fixture) persistentClient(name string) *client {
	id := f.store.NewID()
	f.store.SaveSession(storage.Session{ID: id, Client: virtualtopic.Client{ID: name}})
	f.clients[name] = &client{Session: session.New(f.shared, id, name, true), f: f, packetIDs: map[string]uint16{}}
	return f.clients[name]
}

// bothKinds runs a test with a clean session and with a persistent one.
func bothKinds(t *testing.T, test func(*testing.T, *fixture, *client)) {
	t.Parallel()
	for name, newClient := range map[string]func(*fixture, string) *client{"clean": (*fixture).cleanClient, "persistent": (*fixture).persistentClient} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) { test(t, f, newClient(f, "c")) })
		})
	}
}

func (c *client) connect(receiveMaximum int) *client {
	c.link = new(link)
	c.Attach(c.link, receiveMaximum, func(e *message.Envelope) bool { return e.Name != c.denied }, new(session.Flusher))
	return c
}

// leave disconnects, which ends a clean session.
func (c *client) leave() {
	if c.Detach(); !c.Persistent() {
		c.End()
	}
}

// give delivers messages to the session, and returns the ticket that the last one's publisher would wait for.
func (c *client) give(k kind, labels ...string) (ticket storage.Ticket) {
	for _, label := range labels {
		e, p := k.begin(label)
		c.Deliver(e, p)
		ticket = p.Ticket
	}
	return ticket
}

// read returns the packets that have been sent since it was last called.
func (c *client) read() []packet {
	c.f.settle()
	packets := c.link.take()
	for _, p := range packets {
		if !p.pubrel {
			c.packetIDs[p.label] = p.id
		}
	}
	return packets
}

// want requires exactly these packets, each written as "a", "a again" if it has DUP set, or "PUBREL a".
func (c *client) want(want ...string) {
	c.f.t.Helper()
	var got []string
	for _, p := range c.read() {
		switch {
		case p.pubrel:
			got = append(got, "PUBREL "+c.labelOf(p.id))
		case p.dup:
			got = append(got, p.label+" again")
		default:
			got = append(got, p.label)
		}
	}
	st.Equal(c.f.t, "packets to "+c.ClientID(), got, want)
}

func (c *client) labelOf(packetID uint16) string {
	for label, id := range c.packetIDs {
		if id == packetID {
			return label
		}
	}
	return "of no message"
}

// ack sends PUBACK, or PUBCOMP.
func (c *client) ack(labels ...string) {
	for _, label := range labels {
		c.HandleAck(c.link, c.packetIDs[label], new(session.Flusher))
	}
}

func (c *client) pubrec(label string) {
	c.HandlePubrec(c.link, c.packetIDs[label], new(session.Flusher))
}

// answer sends the packet that p calls for.
func (c *client) answer(p packet) {
	if p.qos == 2 {
		c.HandlePubrec(c.link, p.id, new(session.Flusher))
	} else if p.id != 0 {
		c.HandleAck(c.link, p.id, new(session.Flusher))
	}
}

// wantAll answers every packet until no more come, and requires exactly these messages.
func (c *client) wantAll(want ...string) {
	c.f.t.Helper()
	var got []string
	for packets := c.read(); len(packets) > 0; packets = c.read() {
		for _, p := range packets {
			if c.answer(p); !p.pubrel {
				got = append(got, p.label)
			}
		}
	}
	st.Equal(c.f.t, "messages to "+c.ClientID(), got, want)
}

// A packet is a PUBLISH or a PUBREL.
type packet struct {
	label, topic string
	id           uint16
	qos          message.QoS
	dup, pubrel  bool
	after        storage.Ticket // of a PUBREL
}

// A link is a session.Link that keeps what it is given.
type link struct {
	mu      sync.Mutex
	packets []packet
	busy    bool
	maxSize int // 0 is no limit
}

func (l *link) take() (packets []packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	packets, l.packets = l.packets, nil
	return packets
}

func (l *link) setBusy(busy bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy = busy
}

func (l *link) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	return l.Send(e, m, 0, false, out)
}

func (l *link) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, _ *session.Flusher) session.Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy {
		return session.Busy
	} else if l.maxSize > 0 && m.Size() > l.maxSize {
		return session.TooLarge
	}
	label, _, _ := strings.Cut(string(m.Payload), " ")
	l.packets = append(l.packets, packet{label: label, topic: e.Name, id: packetID, qos: e.QoS, dup: dup})
	return session.Sent
}

func (l *link) Release(packetID uint16, after storage.Ticket, _ *session.Flusher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.packets = append(l.packets, packet{id: packetID, pubrel: true, after: after})
}

func (l *link) Flush() {}

// Close is only called for a queue that cannot be read, which no test here has.
func (l *link) Close(why *message.Refusal) { panic(why) }
