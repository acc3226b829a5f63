package mqttconn

import (
	"bufio"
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

// ErrClosedByRemote means that the remote closed the connection without giving a reason.
var ErrClosedByRemote = errors.New("the remote closed the connection")

// A reader frames packets itself, since paho would allocate whatever length is claimed.
type reader struct {
	conn     *Conn
	buffered *bufio.Reader
	limit    int
}

func newReader(c *Conn, limit int) *reader {
	r := &reader{conn: c, limit: limit}
	r.buffered = bufio.NewReaderSize(r, readBuffer)
	return r
}

func (r *reader) Read(data []byte) (int, error) {
	n, err := r.conn.socket.Read(data)
	r.conn.markActive()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrClosedByRemote
	}
	return n, err
}

func (r *reader) run() {
	defer close(r.conn.incoming)
	for r.conn.err == nil {
		var batch []Packet
		for r.conn.err == nil && (len(batch) == 0 || r.holdsPacket()) {
			var p Packet
			if p, r.conn.err = r.next(); r.conn.err == nil {
				batch = append(batch, p)
			}
		}
		select {
		case r.conn.incoming <- batch:
		case <-r.conn.closing:
			return
		}
	}
}

func (r *reader) holdsPacket() bool {
	data, _ := r.buffered.Peek(r.buffered.Buffered())
	_, total, _ := wire.Measure(data)
	return total > 0 && total <= len(data)
}

func (r *reader) next() (Packet, error) {
	var start []byte
	var header, total int
	for total == 0 {
		var err error
		if start, err = r.buffered.Peek(max(len(start)+1, 2)); err != nil {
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
	case total > r.limit && kind == wire.Publish:
		return r.skip(header, total)
	case total > r.limit:
		return Packet{}, fmt.Errorf("the remote sent a %s of %d bytes", kind, total)
	}
	data := make([]byte, total)
	if _, err := io.ReadFull(r.buffered, data); err != nil {
		return Packet{}, err
	}
	p, err := r.conn.codec.read(bytes.NewReader(data))
	if p.Kind = kind; err != nil || p.QoS > message.ExactlyOnce {
		return Packet{}, fmt.Errorf("the remote sent a malformed %s", kind)
	}
	if kind == wire.Publish && p.Unusable == nil {
		p.Unusable = topic.CheckName(p.Topic)
	}
	return p, nil
}

// skip reads past a PUBLISH that is too large. Disconnecting would only make the remote send it again.
func (r *reader) skip(header, total int) (Packet, error) {
	start, err := r.buffered.Peek(min(total, readBuffer))
	if err != nil {
		return Packet{}, err
	}
	p := Packet{Kind: wire.Publish, Unusable: fmt.Errorf("its %d bytes are more than limits.max_packet_size", total)}
	p.QoS, p.Retain = message.QoS(start[0]>>1&3), start[0]&1 == 1
	body := start[header:]
	if end := 2 + int(binary.BigEndian.Uint16(body)); end+2 <= len(body) {
		p.Topic, p.ID = string(body[2:end]), binary.BigEndian.Uint16(body[end:])
	}
	_, err = r.buffered.Discard(total)
	return p, err
}
