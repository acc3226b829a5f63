package replay

import (
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// TimeProperty is the User Property that says when a replayed message was recorded.
const TimeProperty = "vtmq-time"

// saveEvery is how often a place is stored that has moved only past messages which are not for the reader.
const saveEvery = 10 * time.Second

// A stream is the replay of one subscription. At any moment it is with one of three: a goroutine
// that runs its steps, the Replays while it has caught up, or its session while that has no room.
type stream struct {
	all     *Replays
	session *session.Session
	filter  string
	name    virtualtopic.ReplayName
	onRoom  func()

	reading  sync.Mutex // held for a step, and so across I/O
	reader   *reader    // nil while it is not needed
	revision uint64     // of the Router, when the reader last followed it
	page     sessionPage
	savedAt  time.Time
	failing  bool

	mu     sync.Mutex // makes one step of giving the session a page and storing the place after it
	record storage.Replay
	ended  bool
}

// A standing is what a step leaves a stream waiting for.
type standing uint8

const (
	hasMore    standing = iota
	isCaughtUp          // more messages
	isParked            // room in its session, or nothing if it is over
)

func newStream(all *Replays, to *session.Session, record storage.Replay) *stream {
	s := &stream{all: all, session: to, filter: record.Filter, record: record}
	s.name, _ = virtualtopic.SplitReplay(record.Filter)
	s.onRoom = func() { all.o.Shared.Loaders.Go(s.catchUp) }
	return s
}

// catchUp runs steps for as long as the client takes their pages.
func (s *stream) catchUp() {
	all := s.all
	for standing := hasMore; standing == hasMore && !all.o.Shared.Stopping.Load(); {
		if store := all.o.Store; s.session.Persistent() && store.Behind() && store.Wait(store.Latest()) != nil {
			return // the store has stopped, and so does the broker
		}
		all.turns <- struct{}{}
		standing = s.step()
		<-all.turns
		if standing == isCaughtUp {
			all.awaitMessages(s)
			all.Signal.Wake() // for what was committed during the step
		}
	}
}

// step gives the session the next page, if it has room.
func (s *stream) step() standing {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	record, isOver := s.record, s.ended || s.record.Next >= s.record.End
	s.mu.Unlock()
	if isOver {
		s.reader = nil
		return isParked
	} else if !s.session.AskForRoom(&s.onRoom) {
		return isParked
	}
	// The rules are looked at after this, so they are no older than those that routed any of the messages.
	_, complete := s.all.o.Store.RecordingClock()
	end := min(complete+1, record.End)
	if end <= record.Next || !s.followRules(record) {
		return isCaughtUp
	}

	r := s.reader
	defer s.page.reset()
	s.page.most = s.all.o.Shared.PageMessages()
	err := r.read(end, &s.page)
	if err != nil && !s.failing {
		s.all.o.Shared.Log.Error("cannot read recorded messages", "client", s.session.ClientID(), "error", err)
	}
	if s.failing = err != nil; s.failing {
		s.reader = nil
		return isCaughtUp
	}
	switch {
	case !s.supply(r):
		s.reader = nil
	case r.next() >= end && end < record.End:
		return isCaughtUp
	}
	return hasMore
}

// followRules readies the reader. It reports false if the subscription has just gone.
func (s *stream) followRules(record storage.Replay) bool {
	o := &s.all.o
	revision := o.Router.Revision()
	if s.reader != nil && s.revision == revision {
		return true
	}
	who, sub := o.Router.Subscription(s.session.ClientID(), s.filter)
	if who.ID == "" {
		return false
	}
	if s.reader == nil {
		s.reader = o.newReader(&s.name, record.Next, record.Began)
	}
	s.revision, sub.Filter = revision, s.name.Inner
	s.reader.follow(who, sub)
	return true
}

// supply gives the session the page that r has read, and reports whether it has taken it.
func (s *stream) supply(r *reader) bool {
	var pub session.Publication
	defer pub.Out.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, store := s.page.entries, s.all.o.Store
	if s.ended {
		return false
	}
	store.BeginAtomic()
	defer store.EndAtomic()
	if len(entries) > 0 && !s.session.Supply(entries, &pub) {
		return false
	}
	s.all.o.Shared.Drops.Add(message.DropTooLarge, s.session.ClientID(), s.filter, s.page.tooLong)
	s.record.Next = r.next()
	if hadGaps := r.countGaps(s.filter); hadGaps || len(entries) > 0 || s.record.Next >= s.record.End || time.Since(s.savedAt) > saveEvery {
		s.savedAt = time.Now()
		s.save()
	}
	return true
}

// save needs mu, once the stream has started.
func (s *stream) save() storage.Ticket {
	if !s.session.Persistent() {
		return 0
	}
	return s.all.o.Store.SaveReplay(s.record)
}

// end stops the stream for good. What its session has been given is still delivered.
func (s *stream) end() (ticket storage.Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return 0
	}
	s.ended = true
	s.all.remove(s)
	if s.session.StopAsking(&s.onRoom); s.session.Persistent() {
		ticket = s.all.o.Store.DeleteReplay(s.record)
	}
	return ticket
}

// A sessionPage is the deliveries of one step.
type sessionPage struct {
	entries []storage.Entry
	most    int
	bytes   int
	tooLong int // how many names have outgrown a packet by their prefix

	// The session keeps the bodies and their properties, so these are only allocated together, and never used again.
	bodies     []storage.Body
	properties []byte
	// time is TimeProperty for timeMilli, in wire form.
	time      []byte
	timeMilli int64
}

func (p *sessionPage) reset() {
	clear(p.entries)
	*p = sessionPage{entries: p.entries[:0]}
}

func (p *sessionPage) isFull() bool { return len(p.entries) >= p.most || p.bytes >= session.PageBytes }

// add delivers at the QoS of the subscription, since the recording can stand for any. A recorded message does not expire.
func (p *sessionPage) add(of *storage.Recorded, e *message.Envelope, m *message.Message) {
	if len(e.Name) > topic.MaxLength {
		p.tooLong++
		return
	}
	if milli := of.UnixMilli(); milli != p.timeMilli || p.time == nil {
		p.time, p.timeMilli = p.allocate(len(TimeProperty)+len(timeLayout)+5), milli
		p.time = wire.AppendUserProperty(p.time, TimeProperty, FormatTime(milli))
	}
	properties := p.time
	if len(m.Properties) > 0 {
		properties = append(append(p.allocate(len(m.Properties)+len(p.time)), m.Properties...), p.time...)
	}
	if len(p.bodies) == cap(p.bodies) {
		p.bodies = make([]storage.Body, 0, min(4+3*len(p.entries), max(p.most-len(p.entries), 4)))
	}
	p.bodies = append(p.bodies, storage.Body{Message: message.Message{Payload: m.Payload, Properties: properties, QoS: e.QoS, Retain: m.Retain}})
	p.entries = append(p.entries, storage.Entry{Envelope: *e, Body: &p.bodies[len(p.bodies)-1]})
	p.entries[len(p.entries)-1].Retain = e.Retain && m.Retain
	p.bytes += len(e.Name) + m.Size()
}

// allocate returns an empty slice with room for exactly size bytes.
func (p *sessionPage) allocate(size int) []byte {
	if cap(p.properties) < size {
		p.properties = slices.Grow([]byte(nil), size*min(len(p.entries)+1, 32))
	}
	room := p.properties[:0:size]
	p.properties = p.properties[size:size]
	return room
}
