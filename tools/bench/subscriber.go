package bench

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/tools/client"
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
	client         *client.Client // nil until connected
	place          int            // its place in each source's window
	firstPublisher int            // the publisher behind sources[0]
	pooled, mapped bool
	epoch          time.Time

	// The receiving goroutine owns these until it ends.
	sources []source
	touched []*source  // the sources heard in this read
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
		if err := s.client.Fill(); err != nil {
			return err
		}
	}
}

// consume checks every buffered message and returns how many were new.
func (s *subscriber) consume() (distinct uint64, err error) {
	timing := s.timing.Load()
	for {
		f, ok, err := s.client.Buffered()
		if !ok {
			return distinct, err
		}
		if f.Kind() != wire.Publish {
			return 0, f.Unexpected()
		}
		packetID, payload, err := f.SplitPublish()
		if err != nil {
			return 0, err
		}
		s.client.Acknowledge(packetID)
		var publisher uint32
		var sequence uint64
		switch {
		case s.mapped:
			if publisher, sequence, err = readMapped(payload); err != nil {
				return 0, err
			}
		case len(payload) == payloadSize:
			publisher, sequence = binary.LittleEndian.Uint32(payload[publisherOffset:]), binary.LittleEndian.Uint64(payload[sequenceOffset:])
		default:
			return 0, fmt.Errorf("received a payload of %d bytes, but all that were sent have %d", len(payload), payloadSize)
		}
		index := publisher - uint32(s.firstPublisher)
		if index >= uint32(len(s.sources)) {
			return 0, fmt.Errorf("received a message from publisher %d without subscribing to it", publisher)
		}
		from := &s.sources[index]
		if s.pooled {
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
	if err := s.client.Flush(); err != nil {
		return err
	}
	for _, from := range s.touched {
		from.touched = false
		if s.pooled {
			from.window.advancePool(from.share.unsettled)
			from.share.unsettled = 0
		} else if err := from.window.advance(s.place, from.check.next); err != nil {
			return err
		}
	}
	s.touched = s.touched[:0]
	return nil
}
