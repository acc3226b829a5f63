package link

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

// A remote can have a bridge to this broker too. This file finds out which clients here are such reverse bridges, and
// tells the broker, which then lets each message cross one way only. Package remotes says how.

// maxReverseBridges bounds the client IDs that are kept for one remote.
const maxReverseBridges = 64

// reverseSearch is the part of a session that has had the broker ask its clients whether they are the remote's.
type reverseSearch struct {
	// unanswered are the known reverse bridges that were asked, and have not answered through this remote.
	unanswered []string
	askedAt    time.Time
}

// askForReverseBridges is needless with a vtmq, whose link says whose it is.
func (s *session) askForReverseBridges() {
	if s.hasBridges && s.record.BrokerID == "" && s.askedAt.IsZero() {
		s.askedAt = time.Now()
		s.unanswered = slices.DeleteFunc(s.inbound.AskBridges(), func(id string) bool { return !slices.Contains(s.record.ReverseBridges, id) })
	}
}

// handleAnswer takes a question that one of this broker's clients has passed on to the remote.
func (s *session) handleAnswer(question string) {
	s.inbound.Answered(question, func(clientID string) {
		s.unanswered = with(s.unanswered, clientID, false)
		if known := s.record.ReverseBridges; !slices.Contains(known, clientID) {
			s.record.ReverseBridges = with(known[max(0, len(known)-maxReverseBridges+1):], clientID, true)
			s.inbound.SaveSession(s.record)
			s.link.log.Info("a remote bridges to this broker too; this broker's own bridges carry the topics that they cover", "client", clientID)
		}
	})
}

// forgetSilentBridges gives up the client IDs that now belong to some other broker, as when the remote has another URL.
func (s *session) forgetSilentBridges() {
	if len(s.unanswered) > 0 && time.Since(s.askedAt) > outlet.EchoTimeout {
		s.record.ReverseBridges = slices.DeleteFunc(slices.Clone(s.record.ReverseBridges), func(id string) bool { return slices.Contains(s.unanswered, id) })
		s.unanswered = nil
		s.inbound.SaveSession(s.record)
	}
}

// checkReverseWrites looks for retained messages that a vtmq has sent through its own link while one of this broker's
// was on its way there. Each side would otherwise be left with the other's value.
func (s *session) checkReverseWrites() {
	if !s.hasBridges || s.record.BrokerID == "" {
		return
	}
	names := s.inbound.ReverseWrites()
	if len(names) > 0 {
		s.snapshotQueueEnds()
	}
	for _, name := range names {
		_, wrote := s.writes[name]
		if _, lookingUp := s.lookingUp[name]; s.coverageOf(name).bridged && (wrote || lookingUp || s.mayBeQueued(name)) {
			delete(s.lookingUp, name)
			s.markCrossed(name)
		}
		delete(s.deferred, name)
	}
}
