package hooks

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

// resubscribeDelay is the pause before a subscription whose session has ended is made again.
const resubscribeDelay = 500 * time.Millisecond

// A localConn is a connection of the embedding program. To the broker it is a client with a clean session, so
// it works the same on a cluster's node. Its deliveries wait in memory for the goroutine that handles them.
type localConn struct {
	client broker.ClientHandle
	ctx    context.Context // ends when the broker closes the connection
	cancel context.CancelFunc
	wake   chan struct{}

	mu      sync.Mutex
	waiting []packets.Packet
	bytes   int  // the size of waiting
	busy    bool // a Send was refused, so the session must be resumed
}

// connectLocal opens a connection, which the caller must end with closeLocal.
func (s *Server) connectLocal() (_ *localConn, err error) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil, broker.ErrStopping
	}
	s.running.Add(1)
	s.mu.Unlock()

	l := &localConn{wake: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancel(s.stopping)
	ctx, cancel := context.WithTimeout(l.ctx, s.Limits.ConnectTimeout)
	defer cancel()
	l.client, err = s.Backend.Accept(ctx, broker.ConnectRequest{
		ClientID: session.AssignID(), Login: broker.EdgeLogin{User: access.InProcessUser, Assigned: true}, CleanStart: true,
		ReceiveMaximum: receiveMaximum, MaxUnreleased: receiveMaximum, Version: wire.V5, MaxPacket: wire.MaxPacketSize,
	}, l)
	if err != nil {
		l.cancel()
		s.running.Done()
		return nil, err
	}
	l.client.Start()
	return l, nil
}

func (s *Server) closeLocal(l *localConn) {
	l.cancel()
	l.client.Close(broker.Disconnect{})
	s.running.Done()
}

// Publish publishes for the embedding program. At QoS 1 and 2, it returns once the message is stored.
// The hooks run on the caller's goroutine with no lock held, so they may publish too.
func (s *Server) Publish(pk packets.Packet) error {
	if pk.FixedHeader.Qos > byte(message.ExactlyOnce) {
		return errors.New("the QoS must be 0, 1 or 2")
	}
	p := &message.Publish{PacketID: 1, AwaitCode: true, Message: message.Message{QoS: message.QoS(pk.FixedHeader.Qos)}}
	if err := s.fromMochiPublish(&pk, p); err != nil {
		return err
	}
	receipt, err := s.publishWithHooks(s.inline, p, s.publishLocal)
	if err != nil {
		return err
	} else if receipt.Code.Failed() {
		return &message.Refusal{Code: receipt.Code, Cause: receipt.Cause}
	}
	stored := make(chan struct{})
	if p.QoS == message.AtMostOnce || !s.Commits.Notify(receipt.Ticket, func() { close(stored) }) {
		return nil
	}
	select {
	case <-stored:
		return nil
	case <-s.stopping.Done():
		return broker.ErrStopping
	}
}

func (s *Server) publishLocal(p *message.Publish) (receipt broker.Receipt, err error) {
	s.publisherMu.Lock()
	defer s.publisherMu.Unlock()
	if s.publisher != nil && s.publisher.ctx.Err() != nil {
		s.closePublisher()
	}
	if s.publisher == nil {
		if s.publisher, err = s.connectLocal(); err != nil {
			return receipt, err
		}
	}
	client := s.publisher.client
	defer client.Flush()
	if receipt, err = client.Publish(p); err == nil && p.QoS == message.ExactlyOnce && !receipt.Code.Failed() {
		_, err = client.Released(p.PacketID)
	}
	return receipt, err
}

// closePublisher needs publisherMu.
func (s *Server) closePublisher() {
	if s.publisher != nil {
		s.closeLocal(s.publisher)
		s.publisher = nil
	}
}

// Subscribe calls handle, on one goroutine, for each message that matches filter, until cancel is called.
func (s *Server) Subscribe(filter string, handle func(packets.Packet)) (cancel func(), _ error) {
	l, err := s.subscribeLocal(filter)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(s.stopping)
	go func() {
		for ; ctx.Err() == nil || l != nil; l, _ = s.resubscribe(ctx, filter) {
			if l != nil {
				s.deliverLocal(ctx, l, handle)
			}
		}
	}()
	return cancel, nil
}

// resubscribe is for a session that was kicked, or that was lost while the node was cut off from its cluster.
func (s *Server) resubscribe(ctx context.Context, filter string) (*localConn, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(resubscribeDelay):
		l, err := s.subscribeLocal(filter)
		if err == nil {
			s.Log.Warn("an in-process subscription had lost its session, and has been made again", "topic", filter)
		}
		return l, err
	}
}

func (s *Server) subscribeLocal(filter string) (*localConn, error) {
	l, err := s.connectLocal()
	if err != nil {
		return nil, err
	}
	var ack broker.SubAck
	err = l.client.Subscribe([]message.Subscription{{Filter: filter, QoS: message.AtLeastOnce}}, nil, func(answer broker.SubAck) { ack = answer })
	if l.client.Flush(); err == nil && ack.Codes[0].Failed() {
		err = &message.Refusal{Code: ack.Codes[0], Cause: ack.Cause}
	}
	if err != nil {
		s.closeLocal(l)
		return nil, err
	}
	return l, nil
}

// deliverLocal handles messages until ctx or the connection ends, and closes it. Each is acknowledged after its
// handler has returned, so behind a slow handler the backlog stays in the session's queue.
func (s *Server) deliverLocal(ctx context.Context, l *localConn, handle func(packets.Packet)) {
	defer s.closeLocal(l)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.ctx.Done():
			return
		case <-l.wake:
		}
		l.mu.Lock()
		batch, resume := l.waiting, l.busy
		l.waiting, l.bytes, l.busy = nil, 0, false
		l.mu.Unlock()
		for _, pk := range batch {
			if ctx.Err() != nil {
				return
			}
			if s.callHandler(handle, pk); pk.PacketID != 0 {
				l.client.Acknowledged(pk.PacketID)
			}
		}
		if l.client.Flush(); resume {
			l.client.Resume()
		}
	}
}

func (s *Server) callHandler(handle func(packets.Packet), pk packets.Packet) {
	defer func() {
		if fault := recover(); fault != nil {
			s.Log.Error("a subscription's handler panicked", "topic", pk.TopicName, "panic", fault, "stack", string(debug.Stack()))
		}
	}()
	handle(pk)
}

// Push implements session.Link.
func (l *localConn) Push(e *message.Envelope, m *message.Message, _ *session.Flusher) session.Outcome {
	return l.enqueue(e, m, 0, maxPending)
}

// Send implements session.Link.
func (l *localConn) Send(e *message.Envelope, m *message.Message, packetID uint16, _ bool, _ *session.Flusher) session.Outcome {
	return l.enqueue(e, m, packetID, baseAllowance)
}

func (l *localConn) enqueue(e *message.Envelope, m *message.Message, packetID uint16, limit int) session.Outcome {
	const packetOverhead = 512 // about the size of a packets.Packet
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes >= limit {
		l.busy = true
		return session.Busy
	}
	pk := toMochiPublish(&message.Publish{Name: []byte(e.Name), Message: *m, PacketID: packetID})
	pk.FixedHeader.Qos, pk.FixedHeader.Retain = byte(e.QoS), e.Retain
	l.waiting, l.bytes = append(l.waiting, pk), l.bytes+packetOverhead+len(e.Name)+m.Size()
	select {
	case l.wake <- struct{}{}:
	default:
	}
	return session.Sent
}

// Close implements session.Link.
func (l *localConn) Close(*message.Refusal) { l.cancel() }

// Flush has nothing to do, because enqueue wakes the handler itself.
func (*localConn) Flush() {}

// Release is never called, because the program subscribes at QoS 1.
func (*localConn) Release(uint16, storage.Ticket, *session.Flusher) {}

// Answer has nothing to do, because Publish waits for its receipt instead.
func (*localConn) Answer(wire.Kind, uint16, broker.Receipt, *session.Flusher) {}

// Pace does nothing, since the program's own messages are not read from anywhere.
func (*localConn) Pace(time.Duration, int) {}
