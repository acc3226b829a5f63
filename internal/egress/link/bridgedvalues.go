package link

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// This file has what retainedSync does otherwise for a bridge. There, both sides hold values of their own. Local changes
// wait in the outlet, and the remote's show against the synced values. If both sides have changed a topic, the remote
// ends on the message that reached it last, and that value is then taken here without telling subscribers again.

// followBridges forgets the synced values that no bridge needs, and those under a new one, which has not had them.
// It keeps those that were just sent, since a rule that replaces another starts on its queue before the link hears of it.
func (s *session) followBridges() {
	var numbers []uint64
	var added topic.Tree[bool]
	for _, st := range s.streams {
		if st.isProxy() {
			continue
		}
		if numbers = append(numbers, st.rule.Number); !slices.Contains(s.record.Bridges, st.rule.Number) {
			added.Put(st.filter, true)
		}
	}
	if slices.Equal(numbers, s.record.Bridges) {
		return
	}
	s.link.synced.forgetWhere(func(name string) (isNew bool) {
		added.Overlapping(name, func(bool) { isNew = true })
		_, wrote := s.writes[name]
		return isNew && !wrote || !s.coverageOf(name).bridged
	})
	s.record.Bridges = numbers
	s.inbound.SaveSession(s.record)
}

// noteShown records the value that the remote has on a bridged topic, which is none if the payload is empty.
func (s *session) noteShown(name string, payload []byte) storage.Ticket {
	switch {
	case !s.coverageOf(name).bridged:
		return 0
	case len(payload) == 0:
		return s.link.synced.forget(name)
	}
	s.noteNotLost(name)
	return s.link.synced.put(name, outlet.Digest(name, payload), storage.Visible)
}

// noteNotLost keeps a value that the remote has shown from being restored, should it be cleared there before the restoring ends.
func (s *session) noteNotLost(name string) {
	if s.record.Restoring {
		s.link.notLost[name] = true
	}
}

// isUnchanged reports whether the remote shows a value that a bridge has carried already.
func (s *session) isUnchanged(name string, payload []byte) bool {
	v, known := s.link.synced.byTopic[name]
	if known = known && v.Digest == outlet.Digest(name, payload); known {
		s.link.synced.markVisible(name)
		s.noteNotLost(name)
	}
	return known
}

// noteReceived takes a live retained message that has just been delivered here.
func (s *session) noteReceived(name string, m *message.Message) storage.Ticket {
	on := s.coverageOf(name)
	if !on.bridged {
		return 0
	}
	// Even after its acknowledgement, a message of this broker may have reached the remote after this one. So may
	// one that the remote has fetched through a link of its own, of which this link knows nothing.
	if _, wrote := s.writes[name]; wrote || !on.out && s.record.BrokerID != "" && s.inbound.IsLinkedBack() {
		return s.markCrossed(name)
	}
	if s.snapshotQueueEnds(); s.mayBeQueued(name) {
		s.deferred[name] = remoteValue{Message: *m, delivered: true}
		return s.link.synced.put(name, 0, storage.Visible)
	}
	return s.noteShown(name, m.Payload)
}

func (s *session) markCrossed(name string) storage.Ticket {
	s.markStale(name, staleValue{live: true, qos: message.AtLeastOnce})
	return s.link.synced.put(name, 0, storage.Visible)
}

// noteSent takes a bridge's retained message that the remote has accepted.
func (s *session) noteSent(out *outgoing) {
	synced, name := &s.link.synced, out.topic
	switch on := s.coverageOf(name); {
	case !on.bridged || !s.conn.Retains:
	case synced.isCrossed(name):
		s.markCrossed(name)
	case len(out.Payload) == 0:
		synced.forget(name)
	default:
		visibility := synced.byTopic[name].Visibility
		synced.put(name, outlet.Digest(name, out.Payload), visibility)
		// Only if the remote has shown a topic's value does its absence later mean that it was cleared.
		if on.in && visibility == storage.Unchecked {
			s.markStale(name, staleValue{sent: true, qos: out.QoS})
			s.nextLookup = time.Time{}
		}
	}
}

// remoteHas reports whether an existing value need not be sent, since the remote has just shown the same.
func (s *session) remoteHas(out *outgoing) bool {
	digest, shown := s.superseded[out.topic]
	if !shown || !out.Retain {
		return false
	}
	delete(s.superseded, out.topic)
	if !out.ExistingRetained || digest != outlet.Digest(out.topic, out.Payload) {
		return false
	}
	s.noteShown(out.topic, out.Payload)
	return true
}

// noteSuperseded takes a value of the remote that gives way to a message in an outlet.
func (s *session) noteSuperseded(name string, payload []byte) {
	if s.coverageOf(name).bridged && len(s.superseded) < maxStale {
		s.superseded[name] = outlet.Digest(name, payload)
	}
}

// markSyncedStale marks the values under a filter that the remote is expected to send on subscribing.
func (s *session) markSyncedStale(filter string) {
	for name, v := range s.link.synced.byTopic {
		if v.Visibility != storage.Invisible && topic.Overlap(filter, name) && !s.overwritten(name, s.subscribedAt) && s.coverageOf(name).in {
			s.markStale(name, staleValue{localOnly: true, qos: message.AtLeastOnce})
		}
	}
}

// markUnrestored marks a bridge's local values, if the remote may have lost them.
func (s *session) markUnrestored(st *stream) {
	if s.record.Restoring && st.rule.Sends() {
		s.markValuesOf(st)
	}
}

// settleBridged acts on what a lookup has found on a bridged topic. known is false if the remote would not say.
func (s *session) settleBridged(name string, on coverage, d staleValue, m message.Message, known bool) {
	synced, found := s.link.synced.byTopic[name], len(m.Payload) > 0
	restores := d.localOnly && !d.emptied && on.out && s.record.Restoring && !s.link.notLost[name] && (known || !s.expired)
	// A remote with a link of its own to this broker sends its changes through that.
	silent := d.live || s.inbound.IsLinkedBack()
	switch {
	case found && s.isUnchanged(name, m.Payload):
	case restores && (!found || !on.in):
		_, _ = s.applyOrDefer(name, remoteValue{missingAtRemote: true})
	case !known || !on.in && !s.link.synced.isCrossed(name):
	case found || d.emptied || synced.Visibility == storage.Visible:
		_, _ = s.applyOrDefer(name, remoteValue{Message: m, silent: silent})
	case synced.Digest == 0 || synced.Visibility == storage.Invisible:
	case d.sent:
		s.link.synced.put(name, synced.Digest, storage.Invisible)
	case d.localOnly && on.out: // it was never seen there, so its absence says nothing
		_, _ = s.applyOrDefer(name, remoteValue{missingAtRemote: true})
	}
}

// lookAgain follows a change that was made here to agree with a remote that has a link to this broker. That one may
// have taken this broker's value at the same moment, so the next lookup comes after a wait that differs between them.
func (s *session) lookAgain(name string) {
	if s.coverageOf(name).bridged && s.inbound.IsLinkedBack() {
		s.markCrossed(name)
		s.lookupsResume = time.Now().Add(debounce + rand.N(debounce))
	}
}
