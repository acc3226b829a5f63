package mqttconn

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
)

// readBuffer holds the longest topic, so that a PUBLISH can be skipped without being read in.
const readBuffer = 128 << 10

const duplicateFlag = 0b1000

// ErrClosedByRemote means that the remote closed the connection without giving a reason.
var ErrClosedByRemote = errors.New("the remote closed the connection")

// A socketReader notes each sign of life.
type socketReader struct{ *Conn }

func (r socketReader) Read(data []byte) (int, error) {
	n, err := r.Socket.Read(data)
	r.markActive()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrClosedByRemote
	}
	return n, err
}

func (c *Conn) readBatches() {
	defer close(c.incoming)
	for c.err == nil {
		var batch []Packet
		for c.err == nil && (len(batch) == 0 || c.holdsPacket()) {
			var p Packet
			if p, c.err = c.Next(); c.err == nil {
				batch = append(batch, p)
			}
		}
		c.incoming <- batch
	}
}

func (c *Conn) holdsPacket() bool {
	data, _ := c.in.Peek(c.in.Buffered())
	_, total, _ := wire.Measure(data)
	return total > 0 && total <= len(data)
}

// Next waits for a packet. It does the framing itself, since paho would allocate whatever length is claimed.
func (c *Conn) Next() (Packet, error) {
	var start []byte
	var header, total int
	for total == 0 {
		var err error
		if start, err = c.in.Peek(max(len(start)+1, 2)); err != nil {
			return Packet{}, err
		}
		if header, total, err = wire.Measure(start); err != nil {
			return Packet{}, err
		}
	}
	kind := wire.KindOf(start[0])
	switch {
	case kind == wire.Disconnect && total == header:
		return Packet{}, ErrClosedByRemote
	case kind == wire.Connack && c.loggedIn:
		return Packet{}, errors.New("the remote sent a second CONNACK")
	case total > c.target.MaxPacketSize && kind == wire.Publish:
		return c.skip(header, total)
	case total > c.target.MaxPacketSize:
		return Packet{}, fmt.Errorf("the remote sent a %s of %d bytes", kind, total)
	}
	data := make([]byte, total)
	if _, err := io.ReadFull(c.in, data); err != nil {
		return Packet{}, err
	}
	decode := c.decode5
	if c.target.Version != wire.V5 {
		decode = c.decode311
	}
	p, err := decode(bytes.NewReader(data))
	if p.Kind = kind; err != nil || p.QoS > message.ExactlyOnce {
		return Packet{}, fmt.Errorf("the remote sent a malformed %s", kind)
	}
	if kind == wire.Publish && p.Unusable == nil {
		p.Duplicate, p.Unusable = data[0]&duplicateFlag != 0, topic.CheckName(p.Topic)
	}
	return p, nil
}

// skip reads past a PUBLISH that is too large. Disconnecting would only make the remote send it again.
func (c *Conn) skip(header, total int) (Packet, error) {
	start, err := c.in.Peek(min(total, readBuffer))
	if err != nil {
		return Packet{}, err
	}
	p := Packet{Kind: wire.Publish, Unusable: fmt.Errorf("its %d bytes are more than limits.max_packet_size", total)}
	p.QoS, p.Retain = message.QoS(start[0]>>1&3), start[0]&1 == 1
	body := start[header:]
	if end := 2 + int(binary.BigEndian.Uint16(body)); end+2 <= len(body) {
		p.Topic, p.ID = string(body[2:end]), binary.BigEndian.Uint16(body[end:])
	}
	_, err = c.in.Discard(total)
	return p, err
}
