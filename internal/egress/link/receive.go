package link

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

const (
	// maxInbox bounds the bytes of the messages that wait for the loop probe, or for room in the store.
	maxInbox = 32 << 20
	// packetOverhead is about what a waiting message takes beyond its topic and content.
	packetOverhead = 256
)

// receiver is the part of a session that takes the remote's messages.
//
// It goes on reading while the store is full, because the acknowledgements of what was sent
// are what makes room. It remembers no packet IDs, so QoS 2 is at least once here too.
type receiver struct {
	inbox      []*inboundMessage
	inboxBytes int
	// full is why the store did not take the first of the inbox. It is tried again at the next tick.
	full error
	// overrun is set once a message has been dropped without an acknowledgement. The remote sends it again on
	// a new connection.
	overrun bool

	pendingAcks []pendingAck
	// awaitingPubrel has the packet IDs that were given a PUBREC on this connection, and await their PUBREL.
	awaitingPubrel map[uint16]bool
	// ackedAny is set once anything has been acknowledged.
	ackedAny  bool
	notifying storage.Ticket
	committed chan struct{}
	// warnedUnusable is set once an unusable message has been logged.
	warnedUnusable bool
}

// An inboundMessage is a PUBLISH from the remote.
type inboundMessage struct {
	*mqttconn.Packet
	// isEcho is set if it is one that this session sent, and sentRetained if that was retained.
	isEcho, sentRetained bool
	isReplayed           bool
}

// A pendingAck is an acknowledgement that is to be sent once its ticket is committed.
type pendingAck struct {
	kind   wire.Kind
	id     uint16
	ticket storage.Ticket
	// then, if not nil, is called in place of sending anything.
	then func()
}

func memorySize(p *mqttconn.Packet) int { return packetOverhead + len(p.Topic) + p.Size() }

func (s *session) receive(p *mqttconn.Packet) {
	s.waited = 0
	if p.Topic == s.probeTopic() && p.QoS == message.AtMostOnce {
		s.handleProbeMessage(string(p.Payload))
		return
	}
	s.arrived++
	sent, isEcho := s.pacer.match(p.Topic, p.Payload)
	if s.overrun || s.full != nil && s.inboxBytes > maxInbox {
		s.overrun = true
		return
	}
	s.localizeResponse(&p.Message, sent.response)
	s.inbox, s.inboxBytes = append(s.inbox, &inboundMessage{p, isEcho, sent.retained, s.isReplayed(p)}), s.inboxBytes+memorySize(p)
}

// drainInbox passes the inbox to the broker, unless the store was full at the last try.
func (s *session) drainInbox() {
	if s.full == nil {
		s.retryInbox()
	}
}

func (s *session) retryInbox() {
	if !s.probed && s.inboxBytes < maxInbox {
		return
	}
	for s.full = nil; len(s.inbox) > 0; s.inbox[0], s.inbox = nil, s.inbox[1:] {
		p := s.inbox[0]
		ticket, err := s.deliverLocally(p)
		switch {
		case p.QoS == message.AtMostOnce:
		case err != nil:
			s.full = err
			return
		case p.QoS == message.AtLeastOnce:
			s.pendingAcks = append(s.pendingAcks, pendingAck{kind: wire.Puback, id: p.ID, ticket: ticket})
		default:
			s.pendingAcks = append(s.pendingAcks, pendingAck{kind: wire.Pubrec, id: p.ID, ticket: ticket})
		}
		s.inboxBytes -= memorySize(p.Packet)
		s.awaitStore()
	}
	if s.overrun && len(s.pendingAcks) == 0 {
		s.fail(errReconnect)
	}
}

// awaitStore keeps the session from writing faster than the store commits.
func (s *session) awaitStore() {
	if commits := s.link.options.Store; commits.Behind() {
		s.inbound.Flush()
		s.fail(commits.Wait(commits.Latest()))
	}
}

func (s *session) deliverLocally(p *inboundMessage) (storage.Ticket, error) {
	switch {
	case p.Unusable != nil:
		if !s.warnedUnusable {
			s.warnedUnusable = true
			s.link.log.Warn("dropping a message from a remote; more like it are not logged", "topic", message.ClipDropText(p.Topic), "cause", p.Unusable)
		}
		return 0, nil
	case p.isReplayed:
		return s.handleRetained(p.Topic, &p.Message)
	case s.takeEcho(p):
		return 0, nil
	}
	s.sawLive(p)
	m := p.Message // the packet stays as it came, since it is taken again if the store is full
	m.Retain = s.isRetained(p)
	if !s.isRestoredEcho(p) {
		ticket, err := s.inbound.Publish(p.Topic, &m)
		if err == nil && p.Retain {
			ticket = max(ticket, s.noteReceived(p.Topic, &p.Message))
		}
		return ticket, err
	}
	ticket, err := s.inbound.PublishRetained(p.Topic, &m)
	if err == nil {
		delete(s.link.restored, p.Topic)
	}
	return ticket, err
}

func (s *session) handlePubrel(id uint16) {
	delete(s.awaitingPubrel, id)
	s.conn.Ack(wire.Pubcomp, id)
	s.ackedAny = true
}

// afterAcks calls then once the acknowledgements that are pending now have been queued.
func (s *session) afterAcks(then func()) {
	s.pendingAcks = append(s.pendingAcks, pendingAck{then: then})
}

// sendAcks sends the acknowledgements whose tickets are committed, in order [MQTT-4.6.0-2]. A PUBACK also
// waits for the QoS 2 exchanges before it. If it overtakes them, Mosquitto 2.0.11 sends new messages ahead of
// queued ones.
func (s *session) sendAcks() {
	commits := s.link.options.Store
	for len(s.pendingAcks) > 0 {
		d := s.pendingAcks[0]
		if d.then != nil {
			s.pendingAcks = s.pendingAcks[1:]
			d.then()
			continue
		}
		if d.ticket = max(d.ticket, s.savedIn); d.kind == wire.Puback && len(s.awaitingPubrel) > 0 {
			return
		}
		if !commits.Committed(d.ticket) {
			wake := s.committed
			if s.notifying == d.ticket || commits.Notify(d.ticket, func() { wait.Wake(wake) }) {
				s.notifying = d.ticket
				return
			}
		}
		if s.conn.Ack(d.kind, d.id); d.kind == wire.Pubrec {
			s.awaitingPubrel[d.id] = true
		}
		s.pendingAcks, s.ackedAny = s.pendingAcks[1:], true
	}
}
