// Package replay gives recorded messages to the subscribers of $replay, and to commands.
//
// A replay only ever reads the recordings, also once it has caught up, so there is no change from past to live
// messages that could leave a gap or a repeat. Its session is given a page whenever the client has taken most
// of the last. For a persistent session, the page and the place after it are stored in one commit.
package replay

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxPerClient bounds the replays of one client, since each reads by itself.
const maxPerClient = 100

// Options are what Replays are made from.
type Options struct {
	Store  storage.Backend
	Shared *delivery.Shared
	Router *routing.Router
}

// Replays are those of one broker. They are safe for concurrent use.
type Replays struct {
	// Signal is woken when Follow has work.
	Signal worker.Signal

	o Options
	// turns has a value for each replay that is catching up at this moment. It leaves half of the processors to the publishers.
	turns chan struct{}

	mu        sync.Mutex
	bySession map[*session.Session]map[string]*stream // by filter
	caughtUp  []*stream
}

// New returns Replays with no subscriber.
func New(o Options) *Replays {
	return &Replays{
		Signal: o.Store.RecordingsChanged(), o: o, turns: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
		bySession: map[*session.Session]map[string]*stream{},
	}
}

// Load takes over the replays of the last run. find returns the session of a client ID.
func (all *Replays) Load(snapshot storage.Snapshot, find func(clientID string) *session.Session) {
	type key struct {
		session uint64
		filter  string
	}
	records := map[key]storage.Replay{}
	for _, record := range snapshot.Replays {
		records[key{record.Session, record.Filter}] = record
	}
	for _, stored := range snapshot.Sessions {
		for _, sub := range stored.Subscriptions {
			if !virtualtopic.IsReplay(sub) {
				continue
			}
			// One has no record if a crash came before its SUBACK.
			to, at := find(stored.Client.ID), key{stored.ID, sub.Filter}
			record, isStored := records[at]
			if delete(records, at); !isStored {
				record = all.begin(to, sub.Filter)
			}
			all.caughtUp = append(all.caughtUp, all.add(to, record))
		}
	}
	for _, record := range records {
		all.o.Store.DeleteReplay(record)
	}
	all.Signal.Wake()
}

// Check fills in the refusals of the replays among some new subscriptions. It passes over those that have one.
func (all *Replays) Check(to *session.Session, who virtualtopic.Client, subs []message.Subscription, refusals []error) {
	held := all.of(to)
	count := len(held)
	for i, sub := range subs {
		name, isReplay := virtualtopic.SplitReplay(sub.Filter)
		if !isReplay || refusals[i] != nil {
			continue
		}
		if refusals[i] = all.check(who, sub, name); refusals[i] != nil || held[sub.Filter] != nil {
			continue
		}
		if count++; count > maxPerClient {
			refusals[i] = message.Refuse(message.QuotaExceeded, "a client can have at most %d replays", maxPerClient)
		}
	}
}

func (all *Replays) check(who virtualtopic.Client, sub message.Subscription, name virtualtopic.ReplayName) error {
	switch _, err := name.Parse(time.Now()); {
	case err != nil:
		return err
	case sub.Group != "":
		return message.Refuse(message.Rejected, "a replay cannot be shared, since each reader has a place of its own")
	case sub.Priority != 0 || sub.MaxLoad != 0 || sub.Parent != "":
		return message.Refuse(message.Rejected, "a replay takes no priority, max_load or parent")
	case virtualtopic.PhraseOf(name.Inner) != "":
		return message.Refuse(message.Rejected, "a replay needs a filter, and not a phrase")
	}
	_, rules := all.o.recorded(who, name.Inner)
	return checkRecorded(rules, name.Inner)
}

func checkRecorded(rules []*virtualtopic.Rule, filter string) error {
	if len(rules) == 0 {
		return message.Refuse(message.Rejected, "no record rule covers %s, so there is nothing to replay", message.Clip(filter))
	}
	return nil
}

// Update gives a session a replay for each such subscription that its client holds, and ends the others. One that it has
// already goes on where it is. The session is the client's meanwhile. Nothing new is sent before start is called.
func (all *Replays) Update(to *session.Session) (_ storage.Ticket, start func()) {
	var ticket storage.Ticket
	var added []*stream
	unwanted := all.of(to)
	for _, sub := range all.o.Router.Subscriptions(to.ClientID()) {
		if virtualtopic.IsReplay(sub) && unwanted[sub.Filter] == nil {
			s := all.add(to, all.begin(to, sub.Filter))
			added, ticket = append(added, s), s.save()
		}
		delete(unwanted, sub.Filter)
	}
	for _, s := range unwanted {
		ticket = max(ticket, s.end())
	}
	return ticket, func() {
		for _, s := range added {
			s.onRoom()
		}
	}
}

// begin fixes the span of a filter. That is empty for one which is not valid, as an older store can hold.
func (all *Replays) begin(to *session.Session, filter string) storage.Replay {
	name, _ := virtualtopic.SplitReplay(filter)
	span, err := name.Parse(time.Now())
	if err != nil {
		span = virtualtopic.Span{}
	}
	now, _ := all.o.Store.RecordingClock()
	return storage.Replay{Session: to.ID(), Filter: filter, Next: span.Start, End: span.End, Began: now}
}

func (all *Replays) add(to *session.Session, record storage.Replay) *stream {
	s := newStream(all, to, record)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.bySession[to] == nil {
		all.bySession[to] = map[string]*stream{}
	}
	all.bySession[to][record.Filter] = s
	return s
}

func (all *Replays) remove(s *stream) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if delete(all.bySession[s.session], s.filter); len(all.bySession[s.session]) == 0 {
		delete(all.bySession, s.session)
	}
}

func (all *Replays) of(to *session.Session) map[string]*stream {
	all.mu.Lock()
	defer all.mu.Unlock()
	return maps.Clone(all.bySession[to])
}

// Has reports whether a session has any replay.
func (all *Replays) Has(to *session.Session) bool { return len(all.of(to)) > 0 }

// Follow gives the replays that have caught up what has been recorded since. It is a step for worker.Group.OnSignal,
// so however many there are, they take a bounded share of a processor, or else fall behind and catch up by turns.
func (all *Replays) Follow() (more bool) {
	all.mu.Lock()
	streams := all.caughtUp
	all.caughtUp = nil
	all.mu.Unlock()
	for _, s := range streams {
		switch s.step() {
		case hasMore:
			s.onRoom()
		case isCaughtUp:
			all.awaitMessages(s)
		case isParked:
		}
	}
	return false
}

func (all *Replays) awaitMessages(s *stream) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.caughtUp = append(all.caughtUp, s)
}

// Review is to be called about each second. It ends the replays of sessions that have ended, and has those of absent clients let go of their memory.
func (all *Replays) Review() {
	var streams []*stream
	all.mu.Lock()
	for _, byFilter := range all.bySession {
		streams = slices.AppendSeq(streams, maps.Values(byFilter))
	}
	all.mu.Unlock()
	for _, s := range streams {
		switch {
		case s.session.Online():
		case s.session.Ended():
			s.end()
		case s.reading.TryLock():
			s.reader = nil
			s.reading.Unlock()
		}
	}
}
