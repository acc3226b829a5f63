package bench

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

// The layout of a payload. The bytes after the fields are zero.
const (
	payloadSize = 64

	publisherOffset = 0  // uint32
	sequenceOffset  = 4  // uint64, counted from 0 by each publisher
	sentAtOffset    = 12 // uint64, nanoseconds since the run began
)

// batch is a publisher's next write: PUBLISH packets that are encoded once and
// renumbered in place.
type batch struct {
	bytes      []byte
	packetSize int
	qos        byte
	publisher  uint32
	mapped     bool
}

func newBatch(topic string, publisher int, shape Shape) batch {
	payload := make([]byte, payloadSize)
	if binary.LittleEndian.PutUint32(payload[publisherOffset:], uint32(publisher)); shape.Mapped {
		payload = []byte(sentReading.text)
	}
	packet := client.AppendPublish(nil, topic, 0, message.Message{Payload: payload, QoS: message.QoS(shape.QoS)})
	return batch{bytes: bytes.Repeat(packet, shape.Batch), packetSize: len(packet), qos: shape.QoS, publisher: uint32(publisher), mapped: shape.Mapped}
}

// stamp numbers the messages from sequence on.
func (b batch) stamp(sequence uint64, sentAt time.Duration) {
	if b.mapped {
		for at := b.packetSize - len(sentReading.text); at < len(b.bytes); at, sequence = at+b.packetSize, sequence+1 {
			sentReading.stamp(b.bytes[at:], b.publisher, sequence)
		}
		return
	}
	for at := b.packetSize - payloadSize; at < len(b.bytes); at += b.packetSize {
		if b.qos > 0 {
			// A packet ID is never 0 [MQTT-2.3.1-1].
			binary.BigEndian.PutUint16(b.bytes[at-2:], uint16(sequence%math.MaxUint16+1))
		}
		payload := (*[payloadSize]byte)(b.bytes[at:])
		binary.LittleEndian.PutUint64(payload[sequenceOffset:], sequence)
		binary.LittleEndian.PutUint64(payload[sentAtOffset:], uint64(sentAt))
		sequence++
	}
}
