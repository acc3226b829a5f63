package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vtmq/vtmq/internal/wire"
)

const qosBits = 0x06

var errShortPublish = errors.New("PUBLISH ends inside its header")

// A Packet's body points into the reader's buffer, and is valid until the next Fill.
type Packet struct {
	First byte
	Body  []byte
}

// Kind is the packet's type.
func (p Packet) Kind() wire.Kind { return wire.KindOf(p.First) }

// Unexpected is the error for a packet that should not have come.
func (p Packet) Unexpected() error {
	return fmt.Errorf("unexpected %s of %d bytes", p.Kind(), len(p.Body))
}

// SplitPublish returns a PUBLISH packet's ID, which is 0 at QoS 0, and its payload. It is for the
// load generator's inner loop, where a whole parse would take time from the broker.
func (p Packet) SplitPublish() (packetID uint16, payload []byte, err error) {
	if len(p.Body) < 2 {
		return 0, nil, errShortPublish
	}
	end := 2 + int(binary.BigEndian.Uint16(p.Body))
	if p.First&qosBits == 0 && end <= len(p.Body) {
		return 0, p.Body[end:], nil
	}
	if end+2 > len(p.Body) {
		return 0, nil, errShortPublish
	}
	return binary.BigEndian.Uint16(p.Body[end:]), p.Body[end+2:], nil
}

// A Reader cuts a stream into packets without copying them. Its buffer never
// grows, because every packet that a run can cause is small.
type Reader struct {
	source     io.Reader
	buffer     []byte
	start, end int // buffer[start:end] is read but not yet parsed
}

// NewReader returns a Reader for packets of up to size bytes.
func NewReader(source io.Reader, size int) Reader {
	return Reader{source: source, buffer: make([]byte, size)}
}

// Buffered returns the next packet if all of it has already been read.
func (r *Reader) Buffered() (p Packet, ok bool, err error) {
	data := r.buffer[r.start:r.end]
	var header, total int
	if len(data) >= 2 && data[1] < 0x80 { // Sparing a short packet the call saves the generator a tenth of its work.
		header, total = 2, 2+int(data[1])
	} else {
		header, total, err = wire.Measure(data)
	}
	if total == 0 || total > len(data) {
		return Packet{}, false, err
	}
	r.start += total
	return Packet{First: data[0], Body: data[header:total]}, true, nil
}

// Fill reads once. Call it only when no whole packet is buffered.
func (r *Reader) Fill() error {
	r.start, r.end = 0, copy(r.buffer, r.buffer[r.start:r.end])
	if r.end == len(r.buffer) {
		return fmt.Errorf("a %s is larger than %d bytes", wire.KindOf(r.buffer[0]), len(r.buffer))
	}
	n, err := io.ReadAtLeast(r.source, r.buffer[r.end:], 1)
	r.end += n
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("broker closed the connection: %w", err)
	}
	return err
}

// Next waits for one packet.
func (r *Reader) Next() (Packet, error) {
	for {
		if p, ok, err := r.Buffered(); ok || err != nil {
			return p, err
		}
		if err := r.Fill(); err != nil {
			return Packet{}, err
		}
	}
}
