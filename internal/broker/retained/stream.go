package retained

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxViewAge is how long a stream may keep the store from reclaiming space.
const maxViewAge = time.Minute

// maxStoredSources is how many filters a stored cursor may have, since it is written with every page. A stream with
// more, as for a phrase that very many topics fit, begins again after a restart.
const maxStoredSources = 1000

// A Stream gives a session the values that some of its subscriptions are owed, a page whenever the client has room.
// Its reservation holds newer messages back meanwhile.
//
// It gives the values as they were when it began. If it has to let go of those, because the client is slow or away or
// the broker restarts, it goes on with the present ones. It then leaves out those that have been set since,
// since they have come to the session as new messages. At QoS 0 those may have been dropped, so a second stream
// follows up with them, behind all that is queued. For a persistent session, its place is stored with each page.
type Stream struct {
	values  *Values
	session *session.Session
	place   *session.Reservation
	// replaced is the rule that the stream's own has taken the place of, or nil. What that gave is not owed.
	replaced *virtualtopic.Rule

	mu     sync.Mutex // held while a page is read, and so taken under no lock that publishers need
	record storage.RetainedStream
	cursor *cursor // nil before the first page
	reader *reader // nil if it has been let go of
	opened time.Time
	// moved is set once a Move may have taken values to where the cursor has been.
	moved bool
	// missed is set if a value may have been left out whose new message was dropped.
	missed               bool
	saved, paused, ended bool
}

// Owe reserves a session's place for the values of its subscriptions to filters. If rule is not nil, only those count
// that this new subscribe rule brings, in place of replaced. The caller is InOrder, and no plan has the subscriptions
// or the rule yet. It calls Start or Cancel once it is no longer InOrder, and the forwards stay as they are until then.
func (v *Values) Owe(to *session.Session, filters []string, rule, replaced *virtualtopic.Rule) *Stream {
	s := &Stream{values: v, session: to, replaced: replaced, reader: v.newReader(), opened: time.Now()}
	s.place = to.Reserve(slices.Clone(filters), s.goOn)
	s.record = storage.RetainedStream{Stamp: s.place.Stamp(), Session: to.ID(), ClientID: to.ClientID(), Filters: filters, Newest: v.LastStamp()}
	if rule != nil {
		s.record.Rule = rule.Number
	}
	return s
}

// Save stores what a persistent session is owed before the stream starts, unless that is sure to be nothing.
func (s *Stream) Save() storage.Ticket {
	if s.reader.view.IsEmpty() {
		return 0
	}
	return s.save()
}

func (s *Stream) save() storage.Ticket {
	if !s.session.Persistent() {
		return 0
	}
	s.saved, s.record.RetainedCursor = true, storage.RetainedCursor{}
	if s.cursor != nil && !s.moved && len(s.cursor.Sources) <= maxStoredSources {
		s.record.RetainedCursor = s.cursor.RetainedCursor
	}
	return s.values.o.Store.SaveRetainedStream(s.record)
}

// LoadStreams takes over those that the last run did not finish. find returns the session of a client ID, or nil.
func (v *Values) LoadStreams(records []storage.RetainedStream, find func(clientID string) *session.Session) {
	for _, record := range records {
		to := find(record.ClientID)
		if to == nil || to.ID() != record.Session {
			v.o.Store.DeleteRetainedStream(record.Stamp)
			continue
		}
		s := &Stream{values: v, session: to, record: record, saved: true, missed: true}
		if record.Sources != nil {
			s.cursor = resumeCursor(record.RetainedCursor)
		}
		s.place = to.ReserveAgain(record.Stamp, slices.Clone(record.Filters), s.goOn)
		v.streams[to] = append(v.streams[to], s)
	}
}

// Start queues the first page, which for most subscriptions is all. The caller holds RulesLock.
func (s *Stream) Start(pub *session.Publication) {
	v := s.values
	v.mu.Lock()
	earlier := slices.Clone(v.streams[s.session])
	v.mu.Unlock()
	if s.record.Rule == 0 && len(earlier) > 0 {
		held := v.o.Router.Subscriptions(s.record.ClientID)
		for _, other := range earlier {
			other.keepOnly(pub, func(filter string) bool {
				return !slices.Contains(s.record.Filters, filter) && slices.ContainsFunc(held, func(sub message.Subscription) bool { return sub.Filter == filter })
			})
		}
	}
	s.sendFirstPage(pub)
}

func (s *Stream) sendFirstPage(pub *session.Publication) {
	v := s.values
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sendPage(pub); !s.ended {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.streams[s.session] = append(v.streams[s.session], s)
	}
}

// keepOnly takes from a stream the filters that a later one stands for, or that are gone. So a session has no
// more streams than subscriptions, however often its client subscribes.
func (s *Stream) keepOnly(pub *session.Publication, keep func(filter string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.Filters = slices.DeleteFunc(s.record.Filters, func(filter string) bool { return !keep(filter) }); len(s.record.Filters) == 0 {
		s.end(nil, pub)
	}
}

// Cancel gives up a stream that has not started.
func (s *Stream) Cancel(pub *session.Publication) { s.end(nil, pub) }

// goOn queues the next page.
func (s *Stream) goOn() {
	var pub session.Publication
	defer pub.Out.Flush()
	s.values.standingStill(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sendPage(&pub)
	})
}

// sendPage needs RulesLock and mu. If it cannot go on for now, it leaves the stream to ReviewStreams.
func (s *Stream) sendPage(pub *session.Publication) {
	v := s.values
	// Until a Move ends, the view from before it is still good.
	if s.paused = s.moved && v.move != nil && s.reader == nil; s.ended || s.paused {
		return
	}
	if s.moved && v.move == nil {
		s.moved, s.cursor = false, nil // the values may now be under names that it did not have to look at
	}
	if s.reader == nil {
		// A client that is only slow gets one follow-up, or it might never be rid of them.
		s.reader, s.opened, s.missed = v.newReader(), time.Now(), s.missed || s.record.After == 0
	}
	entries := s.readPage()
	if s.reader.err != nil {
		v.o.Shared.Log.Error("cannot read retained values", "client", s.record.ClientID, "error", s.reader.err)
		s.cursor.Done = len(s.cursor.Sources)
	}
	if s.cursor.isDone() {
		s.finish(entries, pub)
		return
	}
	v.o.Store.BeginAtomic()
	defer v.o.Store.EndAtomic()
	s.save()
	s.place.Fill(entries, false, pub)
}

// finish queues the last page, and starts the follow-up if one is needed.
func (s *Stream) finish(entries []storage.Entry, pub *session.Publication) {
	v := s.values
	var next *Stream
	if s.missed && len(s.cursor.Sources) > 0 && v.LastStamp() > s.record.Newest {
		v.o.InOrder(func() { next = v.Owe(s.session, s.record.Filters, nil, s.replaced) })
		next.record.Rule, next.record.After = s.record.Rule, s.record.Newest
		defer next.sendFirstPage(pub)
	}
	v.o.Store.BeginAtomic()
	defer v.o.Store.EndAtomic()
	if s.end(entries, pub); next != nil {
		next.save()
	}
}

// owes reports whether a value was set in the time that the stream is for.
func (s *Stream) owes(value *Value) bool {
	return s.record.After < value.Stamp && value.Stamp <= s.record.Newest
}

// readPage returns the next deliveries, the oldest value first.
func (s *Stream) readPage() (entries []storage.Entry) {
	v, r := s.values, s.reader
	rules := v.o.Rules
	who, subscriber := v.o.Router.Subscriber(s.record.ClientID, s.record.Filters)
	rule := rules.RuleByNumber(s.record.Rule)
	if who.ID == "" || rule == nil && s.record.Rule != 0 {
		s.cursor = newCursor(nil)
		return nil
	}
	type span struct {
		stamp      int64
		start, end int
	}
	var spans []span
	var unsorted []storage.Entry
	m := &delivery.Message{Shared: v.o.Shared}
	isReverseBridge := v.o.Router.IsReverseBridge(who.ID)
	add := func(value *Value, t virtualtopic.Topic) {
		if isReverseBridge && v.o.Router.WithholdsValue(who.ID, t.Names) {
			return
		}
		through, start := subscriber, len(unsorted)
		if rule != nil {
			before := t.Without(rule)
			through = subscriber.Only(func(sub message.Subscription) bool {
				return !before.ReceivedBy(who, sub.Filter) && (s.replaced == nil || !t.GivenBy(s.replaced, who, sub.Filter))
			})
		}
		begin(m, value, t)
		for _, d := range t.Deliveries(through) {
			if d.Mapping == nil {
				unsorted = appendPassing(unsorted, m, d)
				continue
			}
			began := time.Now()
			unsorted = appendEntries(unsorted, m, d, t.Actual())
			s.cursor.steps -= int(time.Since(began) / stepTime)
		}
		spans = append(spans, span{value.Stamp, start, len(unsorted)})
	}
	if s.cursor == nil {
		s.cursor = newCursor(v.allNames(s.sources(who, rule)))
		for _, value := range v.systemValues(s.cursor.Sources...) {
			if s.owes(value) {
				add(value, topicOf(rules, value))
			}
		}
	}
	s.cursor.page(r, r.view, func(value *Value) bool {
		if !s.owes(value) || value.Expired() {
			return false
		}
		// A name that the cursor does not come to is that of a forward which was made after the stream began.
		t := topicOf(rules, value)
		if !r.isNewest(value, t.Names, s.cursor.overlaps) || !r.readBody(value) {
			return false
		}
		add(value, t)
		return true
	})
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.stamp, b.stamp) })
	entries = make([]storage.Entry, 0, len(unsorted))
	for _, span := range spans {
		entries = append(entries, unsorted[span.start:span.end]...)
	}
	return slices.DeleteFunc(entries, func(e storage.Entry) bool { return s.record.After != 0 && e.QoS != message.AtMostOnce })
}

// sources returns filters for the actual topics that are owed.
func (s *Stream) sources(who virtualtopic.Client, rule *virtualtopic.Rule) (sources []string) {
	rules := s.values.o.Rules
	if rule != nil {
		return rules.RuleSources(who, rule)
	}
	for _, filter := range s.record.Filters {
		sources = append(sources, rules.Sources(who, filter)...)
	}
	return sources
}

func topicOf(rules *virtualtopic.Table, value *Value) virtualtopic.Topic {
	actual := rules.Actual(value.Name)
	return rules.Topic(actual, usedName(rules, value, actual))
}

// usedName is the name that a value was published under, or else, if that no longer leads to its actual topic, the one that it is under.
func usedName(rules *virtualtopic.Table, value *Value, actual string) string {
	if value.PublishedAs == value.Name || rules.Actual(value.PublishedAs) == actual {
		return value.PublishedAs
	}
	return value.Name
}

// end queues the last entries.
func (s *Stream) end(entries []storage.Entry, pub *session.Publication) {
	if s.ended {
		return
	}
	v := s.values
	s.ended = true
	s.letGo()
	if s.place.Fill(entries, true, pub); s.saved {
		v.o.Store.DeleteRetainedStream(s.record.Stamp)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if others := slices.DeleteFunc(v.streams[s.session], func(other *Stream) bool { return other == s }); len(others) > 0 {
		v.streams[s.session] = others
	} else {
		delete(v.streams, s.session)
	}
}

func (s *Stream) letGo() {
	if s.reader != nil {
		s.reader.close()
		s.reader = nil
	}
}

func (v *Values) listStreams() []*Stream {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(v.streams))...)
}

// ReviewStreams is to be called about each second. It ends the streams of sessions that have ended, has those
// that are held up let go of their views, and takes up those that have paused.
func (v *Values) ReviewStreams() {
	var pub session.Publication
	defer pub.Out.Flush()
	for _, s := range v.listStreams() {
		v.standingStill(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			switch {
			case s.session.Ended():
				s.end(nil, &pub)
			case s.paused:
				s.sendPage(&pub)
			case !s.session.Online():
				s.missed = true
				s.letGo()
			case time.Since(s.opened) > maxViewAge:
				s.letGo()
			}
		})
	}
}

// noteMove has the streams that a Move bears on start again once it has ended. Nobody holds RulesLock, so none is reading.
func (v *Values) noteMove(filters []string) {
	for _, s := range v.listStreams() {
		s.mu.Lock()
		if !s.moved && !s.ended && s.cursor != nil && slices.ContainsFunc(filters, s.cursor.overlaps) {
			s.moved = true
			s.save()
		}
		s.mu.Unlock()
	}
}
