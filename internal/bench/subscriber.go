package bench

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"
)

// source is one publisher as one subscriber sees it.
type source struct {
	check   sequenceCheck
	share   shareCheck // in place of check, in a pool
	window  *window
	touched bool // listed in subscriber.touched
}

// subscriber checks what it receives and hands credit back to the publishers.
type subscriber struct {
	client         *client // nil until connected
	witness        int     // its place in each source's window
	firstPublisher int     // the publisher behind sources[0]
	pooled         bool
	epoch          time.Time

	// The receiving goroutine owns these until it ends.
	sources []source
	touched []*source  // the sources heard in this read
	acks    []byte     // the PUBACKs owed for this read
	latency *histogram // nil unless the shape measures it

	timing    atomic.Bool   // whether to record latency now
	delivered atomic.Uint64 // distinct messages; written once for each read
}

// receive runs until the connection fails.
func (s *subscriber) receive() error {
	for {
		distinct, err := s.consume()
		if err != nil {
			return err
		}
		if err := s.settle(); err != nil {
			return err
		}
		s.delivered.Add(distinct)
		if err := s.client.frames.fill(); err != nil {
			return err
		}
	}
}

// consume checks every buffered message and returns how many were new.
func (s *subscriber) consume() (distinct uint64, err error) {
	timing := s.timing.Load()
	for {
		f, ok, err := s.client.frames.buffered()
		if !ok {
			return distinct, err
		}
		if f.header&headerTypeMask != headerPublish {
			return 0, unexpected(f)
		}
		packetID, payload, err := f.splitPublish()
		if err != nil {
			return 0, err
		}
		if packetID != 0 {
			s.acks = appendPuback(s.acks, packetID)
		}
		if len(payload) != payloadSize {
			return 0, fmt.Errorf("received a payload of %d bytes, but all that were sent have %d", len(payload), payloadSize)
		}
		publisher := binary.LittleEndian.Uint32(payload[publisherOffset:])
		index := publisher - uint32(s.firstPublisher)
		if index >= uint32(len(s.sources)) {
			return 0, fmt.Errorf("received a message from publisher %d without subscribing to it", publisher)
		}
		from := &s.sources[index]
		if sequence := binary.LittleEndian.Uint64(payload[sequenceOffset:]); s.pooled {
			from.share.observe(sequence)
		} else if !from.check.observe(sequence) {
			continue
		}
		distinct++
		if !from.touched {
			from.touched = true
			s.touched = append(s.touched, from)
		}
		if timing {
			sentAt := time.Duration(binary.LittleEndian.Uint64(payload[sentAtOffset:]))
			s.latency.record(time.Since(s.epoch) - sentAt)
		}
	}
}

// settle acknowledges before it gives credit, so that the broker is not asked to
// hold more than a window of messages for this subscriber.
func (s *subscriber) settle() error {
	if len(s.acks) > 0 {
		if _, err := s.client.conn.Write(s.acks); err != nil {
			return err
		}
		s.acks = s.acks[:0]
	}
	for _, from := range s.touched {
		from.touched = false
		if s.pooled {
			from.window.advancePool(from.share.unsettled)
			from.share.unsettled = 0
		} else if err := from.window.advance(s.witness, from.check.next); err != nil {
			return err
		}
	}
	s.touched = s.touched[:0]
	return nil
}
