package main

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// patience is how long a client waits for its next packet.
const patience = time.Minute

// A login is a client ID, and what it asks of its session.
type login struct {
	id         string
	persistent bool
	buffer     int // for reading; the default suits a client that gets little
}

// A client speaks MQTT 3.1.1 for one goroutine. What it sends goes out when it next has to wait.
type client struct {
	resumed bool
	conn    *net.TCPConn
	in      *bufio.Reader
	out     []byte
	lastID  uint16
}

var dialled atomic.Uint32

func connect(address string, l login) (*client, error) {
	// The kernel is slow to find a free port once one address has used half of them.
	dialer := net.Dialer{Timeout: patience, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+dialled.Add(1)%64))}}
	conn, err := dialer.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn.(*net.TCPConn)}
	c.in = bufio.NewReaderSize(c, cmp.Or(l.buffer, 512))
	connack, err := c.request(wire.Connack, &packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: byte(wire.V311), ClientIdentifier: l.id, CleanSession: !l.persistent,
	})
	if err != nil {
		c.drop()
		return nil, fmt.Errorf("connect as %q: %w", l.id, err)
	}
	c.resumed = connack[0] == 1
	return c, nil
}

// subscriber connects and subscribes.
func subscriber(address string, l login, filter string, qos message.QoS) (*client, error) {
	c, err := connect(address, l)
	if err != nil {
		return nil, err
	}
	_, err = c.request(wire.Suback, &packets.SubscribePacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1},
		MessageID:   1, Topics: []string{filter}, Qoss: []byte{byte(qos)},
	})
	if err != nil {
		c.drop()
		return nil, fmt.Errorf("subscribe to %s: %w", filter, err)
	}
	return c, nil
}

// resume connects to a session that must be there.
func resume(address string, l login) (*client, error) {
	c, err := connect(address, l)
	if err == nil && !c.resumed {
		c.drop()
		return nil, fmt.Errorf("the session of %q is lost", l.id)
	}
	return c, err
}

// request returns a CONNACK or SUBACK, whose last byte is its code.
func (c *client) request(answer wire.Kind, packet packets.ControlPacket) ([]byte, error) {
	if err := packet.Write(c.conn); err != nil {
		return nil, err
	}
	_, body, err := c.expect(answer)
	if err == nil && body[len(body)-1] > byte(message.AtLeastOnce) {
		err = fmt.Errorf("refused with code %#x", body[len(body)-1])
	}
	return body, err
}

// Read is for c.in.
func (c *client) Read(data []byte) (int, error) {
	if err := cmp.Or(c.conn.SetReadDeadline(time.Now().Add(patience)), c.flush()); err != nil {
		return 0, err
	}
	return c.conn.Read(data)
}

func (c *client) flush() (err error) {
	if len(c.out) > 0 {
		_, err = c.conn.Write(c.out)
		c.out = c.out[:0]
	}
	return err
}

// expect returns the next packet, which is valid until the one after.
func (c *client) expect(kind wire.Kind) (first byte, body []byte, err error) {
	var data []byte
	var header, total int
	for n := 2; total == 0 && err == nil; n++ {
		if data, err = c.in.Peek(n); err == nil {
			header, total, err = wire.Measure(data)
		}
	}
	if err == nil {
		data, err = c.in.Peek(total)
	}
	if err != nil {
		return 0, nil, fmt.Errorf("wait for %s: %w", kind, err)
	}
	if got := wire.KindOf(data[0]); got != kind {
		return 0, nil, fmt.Errorf("got %s, want %s", got, kind)
	}
	_, err = c.in.Discard(total)
	return data[0], data[header:], err
}

func (c *client) publish(topic string, m message.Message) {
	c.lastID = c.lastID%65535 + 1
	envelope := message.Envelope{Name: topic, QoS: m.QoS, Retain: m.Retain}
	c.out, _ = wire.AppendPublish(c.out, wire.Header{Version: wire.V311, PacketID: c.lastID}, &envelope, &m, wire.MaxPacketSize)
}

// receive acknowledges the message that it returns.
func (c *client) receive() (p message.Publish, _ error) {
	first, body, err := c.expect(wire.Publish)
	if err == nil {
		_, err = wire.ParsePublish(first, body, wire.V311, &p)
	}
	if p.QoS > message.AtMostOnce {
		c.out = wire.AppendAck(c.out, wire.Ack{Kind: wire.Puback, PacketID: p.PacketID}, wire.V311, wire.MaxPacketSize)
	}
	return p, err
}

// leave fails if anything more was on its way. The ping shows that the broker has read all that was sent.
func (c *client) leave() error {
	defer c.drop()
	c.out = append(c.out, byte(wire.Pingreq)<<4, 0)
	_, _, err := c.expect(wire.Pingresp)
	return err
}

// drop resets the connection, so that it keeps no port in TIME_WAIT.
func (c *client) drop() {
	_ = c.conn.SetLinger(0)
	_ = c.conn.Close()
}
