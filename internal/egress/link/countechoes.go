package link

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
)

// echoCounter is the part of a session that drops the echoes of bridged messages, where the remote cannot be asked to
// keep them. An echo can come on a later connection, or to a later run. So it is stored as expected before its message
// is sent, and as having come before it is acknowledged.
type echoCounter struct {
	expected outlet.Echoes
	// echoed is as in storage.RemoteSession. The remote sends one of those again if its acknowledgement was lost.
	echoed []uint64
	// unsaved is set if the record is out of date, and mustCommit if a message has to wait for it to be committed.
	unsaved, mustCommit bool
	savedIn             storage.Ticket
}

// loadEchoes takes over from earlier connections. Their echoes count as overdue, and so last until the session has caught up.
func (s *session) loadEchoes() {
	for _, digest := range s.record.Echoes {
		s.expected.Expect(digest, time.Time{})
	}
	s.echoed = slices.Clone(s.record.Echoed)
}

func (s *session) expectEcho(digest uint64) {
	s.expected.Expect(digest, time.Now())
	s.unsaved, s.mustCommit = true, true
}

// cancelEcho is for a message that the remote did not take.
func (s *session) cancelEcho(digest uint64) { s.unsaved = s.expected.Take(digest) || s.unsaved }

// takeEcho reports whether a live message is the echo of a bridged one.
func (s *session) takeEcho(p *inboundMessage) bool {
	if s.expected.IsEmpty() && !p.Duplicate {
		return false
	}
	digest := outlet.Digest(p.Topic, p.Payload)
	packet := digest + uint64(p.ID)
	if p.Duplicate && slices.Contains(s.echoed, packet) {
		return true
	}
	if !s.expected.Take(digest) {
		return false
	}
	if s.unsaved = true; p.QoS > message.AtMostOnce {
		s.echoed = append(s.echoed[max(0, len(s.echoed)-maxAhead+1):], packet)
	}
	return true
}

func (s *session) forgetOldEchoes() {
	if !s.behind && len(s.inbox) == 0 && s.expected.ForgetOld(time.Now()) {
		s.unsaved = true
	}
}

// saveEchoes comes before acknowledgements are queued, and before queued messages are flushed.
func (s *session) saveEchoes() {
	if s.unsaved {
		s.record.Echoes, s.record.Echoed = s.expected.Digests(), slices.Clone(s.echoed)
		s.savedIn = s.inbound.SaveSession(s.record)
	}
	if s.mustCommit {
		s.fail(s.link.options.Store.Wait(s.savedIn))
	}
	s.unsaved, s.mustCommit = false, false
}
