package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const maxLengthBytes = 4

var (
	errLengthTooLong = errors.New("packet length runs past four bytes")
	errShortPublish  = errors.New("PUBLISH ends inside its header")
)

// frame is one packet. Its body points into the reader's buffer and is valid
// until the next fill.
type frame struct {
	header byte
	body   []byte
}

// splitPublish returns a PUBLISH packet's ID, which is 0 at QoS 0, and its payload.
func (f frame) splitPublish() (packetID uint16, payload []byte, err error) {
	if len(f.body) < 2 {
		return 0, nil, errShortPublish
	}
	end := 2 + int(binary.BigEndian.Uint16(f.body))
	if f.header&headerQoSMask == 0 && end <= len(f.body) {
		return 0, f.body[end:], nil
	}
	if end+2 > len(f.body) {
		return 0, nil, errShortPublish
	}
	return binary.BigEndian.Uint16(f.body[end:]), f.body[end+2:], nil
}

// frameReader cuts a stream into packets without copying them. Its buffer never
// grows, because every packet that a run can cause is small.
type frameReader struct {
	source     io.Reader
	buffer     []byte
	start, end int // buffer[start:end] is read but not yet parsed
}

// buffered returns the next packet if all of it has already been read.
func (r *frameReader) buffered() (f frame, ok bool, err error) {
	data := r.buffer[r.start:r.end]
	length := 0
	for i := 1; i < len(data); i++ {
		length |= int(data[i]&0x7f) << (7 * (i - 1))
		if data[i] < 0x80 {
			size := i + 1 + length
			if size > len(data) {
				break
			}
			r.start += size
			return frame{header: data[0], body: data[i+1 : size]}, true, nil
		}
		if i == maxLengthBytes {
			return frame{}, false, errLengthTooLong
		}
	}
	return frame{}, false, nil
}

// fill reads once. Call it only when no whole packet is buffered.
func (r *frameReader) fill() error {
	r.start, r.end = 0, copy(r.buffer, r.buffer[r.start:r.end])
	if r.end == len(r.buffer) {
		return fmt.Errorf("packet with header %#02x is larger than %d bytes", r.buffer[0], len(r.buffer))
	}
	n, err := io.ReadAtLeast(r.source, r.buffer[r.end:], 1)
	r.end += n
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("broker closed the connection: %w", err)
	}
	return err
}

// next waits for one packet.
func (r *frameReader) next() (frame, error) {
	for {
		if f, ok, err := r.buffered(); ok || err != nil {
			return f, err
		}
		if err := r.fill(); err != nil {
			return frame{}, err
		}
	}
}
