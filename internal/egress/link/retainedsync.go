package link

import (
	"maps"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// writeHistory is how long a retained publish is remembered. It is far longer than a value can take to come
// from the remote.
const writeHistory = time.Minute

// retainedSync is the part of a session that keeps the local retained values equal to the remote's. A value
// from the remote must not replace a newer one that is still on its way there.
type retainedSync struct {
	writes       map[string]retainedWrites
	subscribedAt time.Time
	// deferred has the remote's values that must wait until the outlets have been read far enough to show
	// whether a newer one is queued.
	deferred map[string]remoteValue
	// superseded has the digests of the remote's values that have given way to a bridge's message which is not sent yet.
	superseded map[string]uint64

	lookupState
}

// retainedWrites tracks the retained messages on one topic that have been read from the outlets.
type retainedWrites struct {
	unfinished int
	finished   time.Time // of the latest
}

// A remoteValue is what the remote has retained on a topic.
type remoteValue struct {
	message.Message
	// silent is set if subscribers have had it already, or if there is none.
	silent bool
	// delivered is set if it is the local value already.
	delivered bool
	// missingAtRemote is set if the remote has none, and is to be sent the local one.
	missingAtRemote bool
}

func newRetainedSync() retainedSync {
	return retainedSync{writes: map[string]retainedWrites{}, deferred: map[string]remoteValue{}, superseded: map[string]uint64{}, lookupState: lookupState{
		lookupRequests: make(chan lookupRequest, 1), lookupResults: make(chan lookupResult),
		lookupBackoff: retry.Backoff{First: time.Second, Longest: time.Minute},
	}}
}

func (s *session) beginWrite(out *outgoing) {
	if out.Retain {
		w := s.writes[out.topic]
		s.writes[out.topic] = retainedWrites{w.unfinished + 1, w.finished}
		if v, waited := s.deferred[out.topic]; waited && !v.missingAtRemote && !v.delivered {
			s.noteSuperseded(out.topic, v.Payload)
		}
		delete(s.deferred, out.topic)
		if d := s.link.stale[out.topic]; d.live {
			s.link.stale[out.topic] = staleValue{live: true, qos: d.qos}
		} else {
			delete(s.link.stale, out.topic)
		}
	}
}

func (s *session) endWrite(out *outgoing) {
	if out.Retain {
		s.writes[out.topic] = retainedWrites{s.writes[out.topic].unfinished - 1, time.Now()}
	}
}

func (s *session) forgetOldWrites() {
	maps.DeleteFunc(s.writes, func(_ string, w retainedWrites) bool {
		return w.unfinished == 0 && time.Since(w.finished) > writeHistory
	})
}

// overwritten reports whether a value that was requested at the given time may be older than one that this
// broker has sent.
func (s *session) overwritten(name string, asked time.Time) bool {
	w := s.writes[name]
	return w.unfinished > 0 || w.finished.After(asked)
}

// handleRetained takes a retained value that the remote sent because of a SUBSCRIBE.
func (s *session) handleRetained(name string, m *message.Message) (storage.Ticket, error) {
	s.nextLookup = time.Now().Add(debounce)
	if s.overwritten(name, s.subscribedAt) {
		if s.writes[name].finished.Before(s.subscribedAt) && len(s.inflight) == 0 {
			s.noteSuperseded(name, m.Payload)
		}
		return 0, nil
	}
	if s.isUnchanged(name, m.Payload) {
		delete(s.link.stale, name)
		return 0, nil
	}
	// In an unbroken session, subscribers had this value when it was live, though without its flag.
	ticket, err := s.applyOrDefer(name, remoteValue{Message: *m, silent: s.conn.Resumed && s.link.stale[name].live})
	if err == nil {
		delete(s.link.stale, name)
	}
	return ticket, err
}

// isRetained reports whether a live message is known to be retained. Without Retain As Published its flag does
// not say so, but an echo is known to be retained if the original was.
func (s *session) isRetained(p *inboundMessage) bool {
	return p.Retain || p.sentRetained && !s.flagsLiveMessages()
}

func (s *session) sawLive(p *inboundMessage) {
	switch {
	case s.isRetained(p):
		delete(s.deferred, p.Topic)
		delete(s.link.stale, p.Topic)
		delete(s.lookingUp, p.Topic)
	case !s.flagsLiveMessages() && (!p.isEcho || s.coverageOf(p.Topic).bridged):
		localOnly := s.deferred[p.Topic].missingAtRemote
		delete(s.deferred, p.Topic)
		s.markStale(p.Topic, staleValue{live: true, emptied: len(p.Payload) == 0, localOnly: localOnly, qos: p.QoS})
	}
}

func (s *session) applyOrDefer(name string, v remoteValue) (storage.Ticket, error) {
	s.snapshotQueueEnds()
	if s.mayBeQueued(name) {
		s.deferred[name] = v
		return 0, nil
	}
	return s.apply(name, v)
}

func (s *session) apply(name string, v remoteValue) (ticket storage.Ticket, err error) {
	differed := false
	switch {
	case v.delivered:
	case v.missingAtRemote:
		s.inbound.QueueRetained(name)
		s.awaitStore()
	case v.silent:
		differed = s.inbound.StoreRetained(name, &v.Message)
	default:
		if ticket, err = s.inbound.PublishRetained(name, &v.Message); err != nil {
			return 0, err
		}
	}
	delete(s.deferred, name)
	if ticket = max(ticket, s.noteShown(name, v.Payload)); differed {
		s.lookAgain(name)
	}
	return ticket, nil
}

func (s *session) snapshotQueueEnds() {
	for _, st := range s.streams {
		st.queueEnd = st.source.tail()
	}
}

// mayBeQueued reports whether an outlet may hold a publish on this topic that has not been read yet. It looks
// only as far as each stream's queueEnd, since a busy outlet is never read to its very end.
func (s *session) mayBeQueued(name string) bool {
	for _, st := range s.streams {
		if st.next < st.queueEnd && topic.Overlap(st.filter, name) {
			return true
		}
	}
	return false
}

func (s *session) applyDeferred() {
	for name, v := range s.deferred {
		if s.mayBeQueued(name) {
			continue
		}
		if _, err := s.apply(name, v); err != nil {
			return
		}
	}
}

func (s *session) reconcile() {
	s.checkReverseWrites()
	if len(s.deferred) > 0 {
		s.applyDeferred()
		s.snapshotQueueEnds()
	}
}
