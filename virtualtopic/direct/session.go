package direct

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// keepalive is also how long the broker may be silent. Leases are renewed more often than that.
	keepalive = time.Minute
	// maxInflight is how many packets may await their answer.
	maxInflight = 1024
)

var errTakenOver = errors.New("another connection has this client ID")

// A session is one MQTT 5 connection.
type session struct {
	conn    *mqttconn.Conn
	writeMu sync.Mutex // held to queue a packet and flush it
	// lease is nil until the client has registered.
	lease atomic.Pointer[lease]

	inflight chan struct{} // a semaphore for the packets that await their acknowledgement
	renewal  chan struct{} // signalled when the lease is to be renewed ahead of time
	notices  notices

	mu      sync.Mutex
	lastID  uint16
	acks    map[uint16]chan *mqttconn.Packet
	replies map[uint64]chan reply
	lastRef uint64

	closeOnce sync.Once
	lost      chan struct{}
	cause     error // set before lost is closed
}

// refusalIn returns nil for an acknowledgement that reports success.
func refusalIn(p *mqttconn.Packet) error {
	switch {
	case !p.Code.Failed():
		return nil
	case p.Code == message.NotAuthorized || p.Code == message.BadLogin:
		return fmt.Errorf("%w: %s", ErrNotAuthorized, p.Words)
	case p.Code == message.ServerShuttingDown:
		return fmt.Errorf("%w: %s", ErrNoBroker, p.Words)
	}
	return fmt.Errorf("the broker refused it (code 0x%02X): %s", byte(p.Code), p.Words)
}

func (c *Client) openSession(ctx context.Context) (*session, error) {
	password, _ := c.server.Login.Password()
	conn, err := mqttconn.Dial(ctx, mqttconn.Target{
		Endpoint: c.server, Version: wire.V5, ClientID: c.options.ClientID, Username: c.server.Login.Username(), Password: password,
		MaxPacketSize: wire.MaxPacketSize, Keepalive: keepalive, ConnectTimeout: connectTimeout,
	}, mqttconn.Clean)
	if refused, ok := errors.AsType[mqttconn.RefusedError](err); ok {
		return nil, refusalIn(refused.Packet)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoBroker, err)
	}
	s := &session{
		conn: conn, inflight: make(chan struct{}, maxInflight), renewal: make(chan struct{}, 1),
		acks: map[uint16]chan *mqttconn.Packet{}, replies: map[uint64]chan reply{}, lost: make(chan struct{}),
	}
	c.workers.Go(func() { s.fail(c.read(s)) })
	return s, nil
}

// read never waits for a handler, so that one can itself publish.
func (c *Client) read(s *session) error {
	for {
		switch p, err := s.conn.Next(); {
		case err != nil:
			return err
		case p.Kind == wire.Publish:
			c.receive(s, &p)
		case p.Kind != wire.Disconnect:
			s.completeAck(p.ID, &p)
		case p.Code == message.SessionTakenOver:
			return errTakenOver
		default:
			return errors.New("the broker ended the connection: " + p.Words)
		}
	}
}

func (s *session) fail(cause error) {
	s.closeOnce.Do(func() {
		s.cause = cause
		s.conn.Socket.Close()
		close(s.lost)
	})
}

func (s *session) close() { s.fail(ErrClosed) }

// disconnect waits for the broker to close its side, so that a reset cannot discard what was sent last.
func (s *session) disconnect() {
	if s.send(func() error { s.conn.Disconnect(); return nil }) == nil && s.conn.Socket.Await(context.Background(), 0) == nil {
		wait.For(s.lost, stallTimeout)
	}
	s.close()
}

// send writes the packet that queue gives to the connection.
func (s *session) send(queue func() error) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := queue(); err != nil {
		return err
	}
	if err := s.conn.Flush(); err != nil {
		return fmt.Errorf("%w: %w", ErrNoBroker, err)
	}
	return nil
}

func (s *session) completeAck(packetID uint16, a *mqttconn.Packet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting := s.acks[packetID]; waiting != nil {
		delete(s.acks, packetID)
		waiting <- a
		<-s.inflight
	}
}

// exchange sends a packet under a free ID, and waits for its answer.
func (s *session) exchange(ctx context.Context, queue func(packetID uint16) error) error {
	if _, err := await[reply](ctx, s, nil, s.inflight); err != nil {
		return err
	}
	waiting := make(chan *mqttconn.Packet, 1)
	s.mu.Lock()
	for s.lastID = s.lastID%math.MaxUint16 + 1; s.acks[s.lastID] != nil; {
		s.lastID = s.lastID%math.MaxUint16 + 1
	}
	packetID := s.lastID
	s.acks[packetID] = waiting
	s.mu.Unlock()
	if err := s.send(func() error { return queue(packetID) }); err != nil {
		s.completeAck(packetID, nil)
		return err
	}
	a, err := await(ctx, s, waiting, nil)
	if err != nil {
		return err
	}
	return refusalIn(a)
}

// await receives from one channel or sends to the other, unless the session or ctx ends first.
func await[T *mqttconn.Packet | reply](ctx context.Context, s *session, from chan T, to chan struct{}) (got T, err error) {
	select {
	case got = <-from:
	case to <- struct{}{}:
	case <-s.lost:
		select {
		case got = <-from:
		default:
			err = fmt.Errorf("%w: %w", ErrNoBroker, s.cause)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	return got, err
}

func (s *session) subscribe(ctx context.Context, filter string, qos message.QoS, id int) error {
	return s.exchange(ctx, func(packetID uint16) error {
		return s.conn.Subscribe(packetID, mqttconn.Subscription{Filter: filter, QoS: qos, ID: id})
	})
}

func (s *session) unsubscribe(ctx context.Context, filter string) error {
	return s.exchange(ctx, func(packetID uint16) error { return s.conn.Unsubscribe(packetID, filter) })
}

// publish waits for the acknowledgement of QoS 1.
func (s *session) publish(ctx context.Context, name string, m *message.Message) error {
	if err := s.conn.Socket.Await(ctx, maxUnwritten); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrNoBroker, err)
	} else if err != nil {
		return err
	}
	if m.QoS == message.AtMostOnce {
		return s.send(func() error { return s.conn.Publish(0, name, m) })
	}
	return s.exchange(ctx, func(packetID uint16) error { return s.conn.Publish(packetID, name, m) })
}
