package link

import (
	"cmp"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// debounce delays a lookup, so that stale topics gather and a busy topic is not looked up for each message.
	debounce = 200 * time.Millisecond
	// maxLookup is the most topics in one lookup. It is within the 50 subscriptions that AWS IoT allows a connection.
	maxLookup = 48
	// Past maxStale, a value is put right only by its topic's next message, or the next connection.
	maxStale = 1 << 20
)

// A staleValue marks a topic whose local retained value may differ from the remote's, and says why.
//
// A lookup that finds no value does not by itself clear the local one, because the remote may have lost the
// value, or the login may not be allowed to read it.
type staleValue struct {
	// live is set if the topic had a live message. MQTT 3.1.1 does not say whether such a message was retained.
	live bool
	// emptied is set if such a message had no payload. If the remote then has no value, that cleared it.
	emptied bool
	// localOnly is set if the topic has a local value that the remote did not send on subscribing.
	localOnly bool
	// sent is set if a bridge has just sent a value, and it is not known whether the remote shows it.
	sent bool
	qos  message.QoS
}

// merge combines d with a later reason for the same topic.
func (d staleValue) merge(later staleValue) staleValue {
	if later.live || !d.live {
		d.qos = later.qos
	}
	return staleValue{live: d.live || later.live, emptied: d.emptied || later.emptied, localOnly: d.localOnly || later.localOnly, sent: d.sent || later.sent, qos: d.qos}
}

// lookupState is the part of retainedSync that looks stale values up, one request at a time.
type lookupState struct {
	lookupRequests chan lookupRequest
	lookupResults  chan lookupResult
	// lookingUp is nil while no lookup is under way.
	lookingUp                 map[string]staleValue
	lookupStarted, nextLookup time.Time
	// lookupsResume is a time before which there is no lookup, whatever nextLookup says.
	lookupsResume time.Time
	lookupBackoff retry.Backoff
	// lookupErr is why the last lookup failed, wholly or in part.
	lookupErr error
}

func (s *session) markStale(name string, d staleValue) {
	if len(s.link.stale) == 0 {
		s.nextLookup = time.Now().Add(debounce)
	}
	if s.conn.Retains && len(s.link.stale) < maxStale {
		s.link.stale[name] = s.link.stale[name].merge(d)
	}
}

// markLocalStale marks the local values under a filter as stale. The mark goes when the remote sends the value.
func (s *session) markLocalStale(filter string) {
	for _, st := range s.streams {
		switch {
		case !st.receives() || !topic.Covers(filter, st.filter):
		case st.isProxy():
			s.markValuesOf(st)
		default:
			s.markUnrestored(st)
		}
	}
	s.markSyncedStale(filter)
}

func (s *session) markValuesOf(st *stream) {
	for _, name := range s.inbound.Retained(st.rule) {
		if !s.overwritten(name, s.subscribedAt) {
			s.markStale(name, staleValue{localOnly: true, qos: message.AtLeastOnce})
		}
	}
}

func (s *session) startLookup() {
	if len(s.link.stale) == 0 || s.lookingUp != nil || !s.subscriptionsReady() || len(s.inbox) > 0 {
		return
	}
	// A bridge's lookup must not get ahead of a queued message, which would then bring the same value again.
	if now := time.Now(); now.Before(s.nextLookup) || now.Before(s.lookupsResume) || s.hasBridges && s.behind {
		return
	}
	var topics lookupRequest
	s.lookingUp, s.lookupStarted = map[string]staleValue{}, time.Now()
	for name, d := range s.link.stale {
		if len(topics) == maxLookup {
			break
		}
		topics, s.lookingUp[name] = append(topics, name), d
		delete(s.link.stale, name)
	}
	s.lookupRequests <- topics
}

// abortLookup marks the topics of an unfinished lookup as stale again.
func (s *session) abortLookup() {
	for name, d := range s.lookingUp {
		s.link.stale[name] = d.merge(s.link.stale[name])
	}
	s.lookingUp = nil
}

func (s *session) finishLookup(a lookupResult) {
	failure := cmp.Or(a.err, a.refusal)
	if failure != nil && s.lookupErr == nil {
		s.link.log.Warn("cannot read retained values from a remote, so the local ones may be out of date", "cause", failure)
	}
	if s.lookupErr = failure; a.err != nil {
		s.lookupsResume = time.Now().Add(s.lookupBackoff.Next())
		s.abortLookup()
		s.restoreUnseen()
		return
	}
	s.lookupBackoff.Reset()
	wasFull := len(s.lookingUp) == maxLookup
	s.checkReverseWrites()
	// A value that the store has no room for is marked as stale again by the next connection.
	for name, d := range s.lookingUp {
		m, known := a.values[name]
		m.QoS, m.Retain = d.qos, true
		s.localizeResponse(&m, responseTopic{})
		switch on, found := s.coverageOf(name), len(m.Payload) > 0; {
		case s.overwritten(name, s.lookupStarted) && d.sent && found && !d.live:
			s.link.synced.markVisible(name)
		case s.overwritten(name, s.lookupStarted):
			if d.live {
				s.markStale(name, staleValue{live: true, emptied: d.emptied, qos: d.qos})
			}
		case on.bridged:
			s.settleBridged(name, on, d, m, known)
		case found || known && d.emptied:
			_, _ = s.applyOrDefer(name, remoteValue{Message: m, silent: d.live})
		case d.localOnly && s.record.Restoring && !d.emptied && (known || !s.expired):
			_, _ = s.applyOrDefer(name, remoteValue{missingAtRemote: true})
		}
	}
	s.lookingUp = nil
	if s.nextLookup = time.Now(); !wasFull {
		s.nextLookup = s.nextLookup.Add(debounce)
	}
}

// restoreUnseen handles a remote at which lookups fail. If it has lost its session, it is sent every local
// value that it did not send on subscribing.
func (s *session) restoreUnseen() {
	if !s.record.Restoring {
		return
	}
	for name, d := range s.link.stale {
		if on := s.coverageOf(name); d.localOnly && !d.emptied && !s.expired && !s.overwritten(name, s.subscribedAt) && (!on.bridged || on.out) {
			_, _ = s.applyOrDefer(name, remoteValue{missingAtRemote: true})
		}
		d.localOnly = false
		s.link.stale[name] = d
	}
}
