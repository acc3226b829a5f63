package proxy

import (
	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

const (
	// maxInbox bounds the bytes of the messages that wait for the greeting, or for room in the store.
	maxInbox = 32 << 20
	// packetOverhead is about what a waiting message takes beyond its topic and content.
	packetOverhead = 256
)

// receiver is the part of a session that takes the remote's messages.
//
// It goes on reading while the store is full, because the acknowledgements of what was sent
// are what makes room. It remembers no packet IDs, so QoS 2 is at least once here too.
type receiver struct {
	inbox      []*arrival
	inboxBytes int
	// full is why the store did not take the first of the inbox. It is tried again at the next tick.
	full error
	// overrun is set once a message was let go unacknowledged. A new connection gets it again.
	overrun bool

	owed []debt
	// unreleased has the packet IDs that were given a PUBREC on this connection, and await their PUBREL.
	unreleased map[uint16]bool
	// paid is set once anything has been acknowledged.
	paid      bool
	notifying storage.Ticket
	committed chan struct{}
	// complained is set once an unusable message has been logged.
	complained bool
}

// An arrival is a PUBLISH from the remote.
type arrival struct {
	*mqttconn.Packet
	// isEcho is set if it is one that this session sent, and sentRetained if that was retained.
	isEcho, sentRetained bool
}

// A debt is an acknowledgement that is due once its ticket is committed.
type debt struct {
	kind   wire.Kind
	id     uint16
	ticket storage.Ticket
}

func weight(p *mqttconn.Packet) int { return packetOverhead + len(p.Topic) + p.Size() }

func (s *session) receive(p *mqttconn.Packet) {
	s.waited = 0
	if p.Topic == s.probeTopic() && p.QoS == message.AtMostOnce {
		s.inlet.Reaches(string(p.Payload))
		return
	}
	s.arrived++
	sent, isEcho := s.pacer.hear(p.Topic, p.Payload)
	if s.overrun || s.full != nil && s.inboxBytes > maxInbox {
		s.overrun = true
		return
	}
	s.localizeResponse(&p.Message, sent.response)
	s.inbox, s.inboxBytes = append(s.inbox, &arrival{p, isEcho, sent.retained}), s.inboxBytes+weight(p)
}

// takeIn passes the inbox to the broker.
func (s *session) takeIn() {
	if s.full == nil {
		s.retryTakeIn()
	}
}

func (s *session) retryTakeIn() {
	if !s.greeted && s.inboxBytes < maxInbox {
		return
	}
	for s.full = nil; len(s.inbox) > 0; s.inbox[0], s.inbox = nil, s.inbox[1:] {
		p := s.inbox[0]
		ticket, err := s.take(p)
		switch {
		case p.QoS == message.AtMostOnce:
		case err != nil:
			s.full = err
			return
		case p.QoS == message.AtLeastOnce:
			s.owed = append(s.owed, debt{wire.Puback, p.ID, ticket})
		default:
			s.owed = append(s.owed, debt{wire.Pubrec, p.ID, ticket})
		}
		s.inboxBytes -= weight(p.Packet)
		s.awaitStore()
	}
	if s.overrun && len(s.owed) == 0 {
		s.fail(errRedial)
	}
}

// awaitStore keeps the session from writing faster than the store commits.
func (s *session) awaitStore() {
	if commits := s.link.options.Commits; commits.Behind() {
		s.inlet.Flush()
		s.fail(commits.Wait(commits.Latest()))
	}
}

func (s *session) take(p *arrival) (storage.Ticket, error) {
	switch {
	case p.Unusable != nil:
		if !s.complained {
			s.complained = true
			s.link.log.Warn("dropping a message from a remote; more like it are not logged", "topic", message.ClipDropText(p.Topic), "cause", p.Unusable)
		}
		return 0, nil
	case p.Retain && (!s.conn.SubscriptionIDs || p.SubscriptionID == replayID):
		return s.replay(p.Topic, &p.Message)
	}
	s.sawLive(p)
	m := p.Message // the packet stays as it came, since it is taken again if the store is full
	m.Retain = s.isRetained(p)
	if !s.isCarried(p) {
		return s.inlet.Publish(p.Topic, &m)
	}
	ticket, err := s.inlet.Replay(p.Topic, &m)
	if err == nil {
		delete(s.link.carried, p.Topic)
	}
	return ticket, err
}

func (s *session) release(id uint16) {
	delete(s.unreleased, id)
	s.conn.Ack(wire.Pubcomp, id)
	s.paid = true
}

// acknowledge pays the debts that are due, in order [MQTT-4.6.0-2]. A PUBACK also waits for the
// QoS 2 exchanges before it: if it overtakes them, Mosquitto 2.0.11 sends new messages ahead of queued ones.
func (s *session) acknowledge() {
	commits := s.link.options.Commits
	for len(s.owed) > 0 {
		d := s.owed[0]
		if d.kind == wire.Puback && len(s.unreleased) > 0 {
			return
		}
		if !commits.Committed(d.ticket) {
			wake := s.committed
			if s.notifying == d.ticket || commits.Notify(d.ticket, func() { retry.Nudge(wake) }) {
				s.notifying = d.ticket
				return
			}
		}
		if s.conn.Ack(d.kind, d.id); d.kind == wire.Pubrec {
			s.unreleased[d.id] = true
		}
		s.owed, s.paid = s.owed[1:], true
	}
}
