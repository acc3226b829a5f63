package proxy

import (
	"maps"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// writeMemory is far longer than a value can take to come from the remote.
const writeMemory = time.Minute

// mirror is the part of a session that keeps the local retained values equal to the remote's.
// A value from the remote must not replace a newer one that is on its way there.
type mirror struct {
	writes       map[string]write
	subscribedAt time.Time
	// deferred are values that wait until the outlets have been read far enough to tell.
	deferred map[string]value

	inquiry
}

// A write is the retained publishes on one topic that were read from the outlets.
type write struct {
	unfinished int
	finished   time.Time // of the latest
}

// A value is what the remote has retained on a topic.
type value struct {
	message.Message
	// silent is set if subscribers have had it already, or if there is none.
	silent bool
	// lost is set if the remote has none, and is to be sent the local one.
	lost bool
}

func newMirror() mirror {
	return mirror{writes: map[string]write{}, deferred: map[string]value{}, inquiry: inquiry{
		questions: make(chan question, 1), answers: make(chan answer),
		askBackoff: retry.Backoff{First: time.Second, Longest: time.Minute},
	}}
}

func (s *session) beginWrite(p *parcel) {
	if p.Retain {
		s.writes[p.topic] = write{unfinished: s.writes[p.topic].unfinished + 1}
		delete(s.deferred, p.topic)
		if d := s.link.doubts[p.topic]; d.live {
			s.link.doubts[p.topic] = doubt{live: true, qos: d.qos}
		} else {
			delete(s.link.doubts, p.topic)
		}
	}
}

func (s *session) endWrite(p *parcel) {
	if p.Retain {
		s.writes[p.topic] = write{s.writes[p.topic].unfinished - 1, time.Now()}
	}
}

func (s *session) forgetOldWrites() {
	maps.DeleteFunc(s.writes, func(_ string, w write) bool { return w.unfinished == 0 && time.Since(w.finished) > writeMemory })
}

// overwritten reports whether a value that was asked for at some time may be older than one of ours.
func (s *session) overwritten(name string, asked time.Time) bool {
	w := s.writes[name]
	return w.unfinished > 0 || w.finished.After(asked)
}

// replay takes a value that came because of a SUBSCRIBE.
func (s *session) replay(name string, m *message.Message) (storage.Ticket, error) {
	s.askAt = time.Now().Add(debounce)
	if s.overwritten(name, s.subscribedAt) {
		return 0, nil
	}
	// In an unbroken session, subscribers had this value when it was live, though without its flag.
	ticket, err := s.offer(name, value{Message: *m, silent: s.conn.Resumed && s.link.doubts[name].live})
	if err == nil {
		delete(s.link.doubts, name)
	}
	return ticket, err
}

// isRetained reports whether a live message is known to be. Where the flag does not tell, an echo still does.
func (s *session) isRetained(p *arrival) bool {
	return p.Retain || p.sentRetained && !s.conn.SubscriptionIDs
}

func (s *session) sawLive(p *arrival) {
	switch {
	case s.isRetained(p):
		delete(s.deferred, p.Topic)
		delete(s.link.doubts, p.Topic)
		delete(s.asked, p.Topic)
	case !s.conn.SubscriptionIDs && !p.isEcho:
		held := s.deferred[p.Topic].lost
		delete(s.deferred, p.Topic)
		s.addDoubt(p.Topic, doubt{live: true, emptied: len(p.Payload) == 0, held: held, qos: p.QoS})
	}
}

func (s *session) offer(name string, v value) (storage.Ticket, error) {
	s.markTails()
	if s.unread(name) {
		s.deferred[name] = v
		return 0, nil
	}
	return s.apply(name, v)
}

func (s *session) apply(name string, v value) (ticket storage.Ticket, err error) {
	switch {
	case v.lost:
		s.inlet.Carry(name)
		s.awaitStore()
	case v.silent:
		s.inlet.Remember(name, &v.Message)
	default:
		if ticket, err = s.inlet.Replay(name, &v.Message); err != nil {
			return 0, err
		}
	}
	delete(s.deferred, name)
	return ticket, nil
}

func (s *session) markTails() {
	for _, st := range s.streams {
		st.mark = st.lane.tail()
	}
}

// unread reports whether an outlet may hold a publish on this topic that is not among the writes.
// It goes by the marks, since a busy outlet is never read to its very end.
func (s *session) unread(name string) bool {
	for _, st := range s.streams {
		if st.next < st.mark && topic.Overlap(st.filter, name) {
			return true
		}
	}
	return false
}

func (s *session) applyDeferred() {
	for name, v := range s.deferred {
		if s.unread(name) {
			continue
		}
		if _, err := s.apply(name, v); err != nil {
			return
		}
	}
}

func (s *session) reconcile() {
	if len(s.deferred) > 0 {
		s.applyDeferred()
		s.markTails()
	}
	s.ask()
	s.checkRestored()
}
