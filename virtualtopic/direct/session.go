package direct

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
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

// A session is one MQTT 5 connection. It uses paho's codec and not its client, since it must
// know the order of packets and never wait on a frozen socket.
type session struct {
	out       *bufferedConn
	maxPacket int
	// maxSilence is the keepalive that the broker holds the client to.
	maxSilence time.Duration
	// lease is nil until the client has registered.
	lease atomic.Pointer[lease]

	inflight chan struct{} // a semaphore for the packets that await their acknowledgement
	renewal  chan struct{} // signalled when the lease is to be renewed ahead of time
	notices  notices

	mu      sync.Mutex
	lastID  uint16
	acks    map[uint16]chan ack
	replies map[uint64]chan reply
	lastRef uint64

	closeOnce sync.Once
	lost      chan struct{}
	cause     error // set before lost is closed
}

// An ack is a PUBACK, SUBACK or UNSUBACK.
type ack struct {
	code   message.Code
	reason string
}

func (a ack) err() error {
	switch {
	case !a.code.Failed():
		return nil
	case a.code == message.NotAuthorized || a.code == message.BadLogin:
		return fmt.Errorf("%w: %s", ErrNotAuthorized, a.reason)
	case a.code == message.ServerShuttingDown:
		return fmt.Errorf("%w: %s", ErrNoBroker, a.reason)
	}
	return fmt.Errorf("the broker refused it (code 0x%02X): %s", byte(a.code), a.reason)
}

func ackOf(codes []byte, properties *packets.Properties) (a ack) {
	if len(codes) > 0 {
		a.code = message.Code(codes[0])
	}
	if properties != nil {
		a.reason = properties.ReasonString
	}
	return a
}

func (c *Client) openSession(ctx context.Context) (*session, error) {
	conn, err := c.server.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoBroker, err)
	}
	s := &session{
		out: newBufferedConn(conn), maxPacket: wire.MaxPacketSize, maxSilence: keepalive, inflight: make(chan struct{}, maxInflight),
		acks: map[uint16]chan ack{}, replies: map[uint64]chan reply{}, lost: make(chan struct{}), renewal: make(chan struct{}, 1),
	}
	connect := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: byte(wire.V5), ClientID: c.options.ClientID, CleanStart: true,
		KeepAlive: uint16(keepalive.Seconds()), Properties: &packets.Properties{},
	}
	if login := c.server.Login; login != nil {
		password, hasPassword := login.Password()
		connect.Username, connect.UsernameFlag, connect.Password, connect.PasswordFlag = login.Username(), true, []byte(password), hasPassword
	}
	in, stop := bufio.NewReader(conn), context.AfterFunc(ctx, s.close)
	defer stop()
	if err := s.handshake(connect, in); err != nil {
		s.close()
		return nil, errors.Join(err, ctx.Err())
	}
	c.workers.Go(func() { s.fail(c.read(s, in)) })
	return s, nil
}

func (s *session) handshake(connect *packets.Connect, in *bufio.Reader) error {
	if err := s.send(connect); err != nil {
		return err
	}
	packet, err := packets.ReadPacket(in)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoBroker, err)
	}
	connack, ok := packet.Content.(*packets.Connack)
	if !ok {
		return errors.New("the first answer is not CONNACK")
	}
	if p := connack.Properties; p != nil && p.MaximumPacketSize != nil {
		s.maxPacket = int(*p.MaximumPacketSize)
	}
	if p := connack.Properties; p != nil && p.ServerKeepAlive != nil && *p.ServerKeepAlive > 0 {
		s.maxSilence = time.Duration(*p.ServerKeepAlive) * time.Second
	}
	return ackOf([]byte{connack.ReasonCode}, connack.Properties).err()
}

// read never waits for a handler, so that one can itself publish.
func (c *Client) read(s *session, in *bufio.Reader) error {
	for {
		packet, err := packets.ReadPacket(in)
		if err != nil {
			return err
		}
		switch p := packet.Content.(type) {
		case *packets.Publish:
			c.receive(s, p)
		case *packets.Puback:
			s.completeAck(p.PacketID, ackOf([]byte{p.ReasonCode}, p.Properties))
		case *packets.Suback:
			s.completeAck(p.PacketID, ackOf(p.Reasons, p.Properties))
		case *packets.Unsuback:
			s.completeAck(p.PacketID, ackOf(p.Reasons, p.Properties))
		case *packets.Disconnect:
			if message.Code(p.ReasonCode) == message.SessionTakenOver {
				return errTakenOver
			}
			return errors.New("the broker ended the connection: " + ackOf(nil, p.Properties).reason)
		}
	}
}

func (s *session) fail(cause error) {
	s.closeOnce.Do(func() {
		s.cause = cause
		s.out.Close()
		close(s.lost)
	})
}

func (s *session) close() { s.fail(ErrClosed) }

// disconnect waits for the broker to close its side, so that a reset cannot discard what was sent last.
func (s *session) disconnect() {
	if s.send(&packets.Disconnect{}) == nil && s.out.await(context.Background(), 0) == nil {
		wait.For(s.lost, stallTimeout)
	}
	s.close()
}

func (s *session) write(packet []byte) error {
	if _, err := s.out.Write(packet); err != nil {
		return fmt.Errorf("%w: %w", ErrNoBroker, err)
	}
	return nil
}

func (s *session) send(p packets.Packet) error {
	var packet bytes.Buffer
	if _, err := p.WriteTo(&packet); err != nil {
		return err
	}
	return s.write(packet.Bytes())
}

func (s *session) completeAck(packetID uint16, a ack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting := s.acks[packetID]; waiting != nil {
		delete(s.acks, packetID)
		waiting <- a
		<-s.inflight
	}
}

// exchange sends a packet under a free ID, and waits for its answer.
func (s *session) exchange(ctx context.Context, send func(packetID uint16) error) error {
	if _, err := await[ack](ctx, s, nil, s.inflight); err != nil {
		return err
	}
	waiting := make(chan ack, 1)
	s.mu.Lock()
	for s.lastID = s.lastID%math.MaxUint16 + 1; s.acks[s.lastID] != nil; {
		s.lastID = s.lastID%math.MaxUint16 + 1
	}
	packetID := s.lastID
	s.acks[packetID] = waiting
	s.mu.Unlock()
	if err := send(packetID); err != nil {
		s.completeAck(packetID, ack{})
		return err
	}
	a, err := await(ctx, s, waiting, nil)
	if err != nil {
		return err
	}
	return a.err()
}

// await receives from one channel or sends to the other, unless the session or ctx ends first.
func await[T ack | reply](ctx context.Context, s *session, from chan T, to chan struct{}) (got T, err error) {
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

func (s *session) subscribe(ctx context.Context, filter string, qos byte, id int) error {
	return s.exchange(ctx, func(packetID uint16) error {
		p := &packets.Subscribe{PacketID: packetID, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}, Properties: &packets.Properties{}}
		if id != 0 {
			p.Properties.SubscriptionIdentifier = &id
		}
		return s.send(p)
	})
}

func (s *session) unsubscribe(ctx context.Context, filter string) error {
	return s.exchange(ctx, func(packetID uint16) error {
		return s.send(&packets.Unsubscribe{PacketID: packetID, Topics: []string{filter}, Properties: &packets.Properties{}})
	})
}

// publish waits for the acknowledgement of QoS 1.
func (s *session) publish(ctx context.Context, name string, m *message.Message) error {
	if err := s.out.await(ctx, maxUnwritten); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrNoBroker, err)
	} else if err != nil {
		return err
	}
	send := func(packetID uint16) error {
		header, envelope := wire.Header{Version: wire.V5, PacketID: packetID}, message.Envelope{Name: name, QoS: m.QoS, Retain: m.Retain}
		packet, fits := wire.AppendPublish(make([]byte, 0, len(name)+m.Size()+16), header, &envelope, m, s.maxPacket)
		if !fits {
			return fmt.Errorf("the message exceeds the broker's limit of %d bytes", s.maxPacket)
		}
		return s.write(packet)
	}
	if m.QoS == message.AtMostOnce {
		return send(0)
	}
	return s.exchange(ctx, send)
}
