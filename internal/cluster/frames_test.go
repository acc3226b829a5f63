package cluster

import (
	"bytes"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
)

// FuzzFrames requires the same frames wherever the stream is cut.
func FuzzFrames(f *testing.F) {
	f.Add(appendFrame(appendFrame(nil, opPublishNoAck, 300, bytes.Repeat([]byte("x"), 200)), opStart, 1, nil), uint(2))
	f.Add(append([]byte{1, 1}, bytes.Repeat([]byte{0xFF}, 11)...), uint(5))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		parse := func(pieces ...[]byte) (frames []byte, err error) {
			var rest []byte
			for _, piece := range pieces {
				var need int
				rest = slices.Concat(rest, piece)
				need, err = eachFrame(&rest, func(o op, id uint64, body []byte) error {
					frames = appendFrame(frames, o, id, body)
					return nil
				})
				if err != nil {
					break
				} else if need != 0 && (need <= len(rest) || need > maxFrame+32) {
					t.Fatalf("it needs %d bytes, and has %d", need, len(rest))
				}
			}
			return frames, err
		}
		cut %= uint(len(data) + 1)
		whole, wholeErr := parse(data)
		if pieced, err := parse(data[:cut], data[cut:]); !bytes.Equal(pieced, whole) || (err == nil) != (wholeErr == nil) {
			t.Fatalf("got %x and %v, but in one piece %x and %v", pieced, err, whole, wholeErr)
		}
	})
}

// FuzzBodies requires that whatever can be read is written and read again unchanged.
func FuzzBodies(f *testing.F) {
	f.Add(appendPublish(nil, &message.Publish{
		Name: []byte("a/b"), PacketID: 9, ResponseTopic: []byte("r"), Message: message.Message{QoS: 2, Retain: true, Payload: []byte("p")},
	}))
	f.Add(appendDelivery(nil, &message.Envelope{Name: "a", QoS: 1, SubscriptionIDs: []uint32{1, 1 << 27}}, 65535, true))
	f.Add(appendDelivery(nil, &message.Envelope{Name: "a", QoS: 3}, 1, false))
	f.Add(encodeReceipt(broker.Receipt{Code: message.QuotaExceeded, Mode: broker.AckStoreFull, Cause: "full"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseRecord(0, data) // it must only not panic
		for _, rewrite := range []func(*reader) []byte{
			func(r *reader) []byte { return encodeReceipt(r.receipt()) },
			func(r *reader) []byte {
				var p message.Publish
				if r.publish(&p); p.QoS > message.ExactlyOnce {
					t.Fatalf("a publish has QoS %d", p.QoS)
				}
				return appendPublish(nil, &p)
			},
			func(r *reader) []byte {
				var d delivery
				if r.delivery(&d, "a"); d.QoS > message.ExactlyOnce {
					t.Fatalf("a delivery has QoS %d", d.QoS)
				}
				return appendDelivery(nil, &d.Envelope, d.packetID, d.dup)
			},
		} {
			first := reader{data: data}
			once := rewrite(&first)
			if again := (reader{data: once}); first.err == nil && (!bytes.Equal(rewrite(&again), once) || again.err != nil || len(again.data) > 0) {
				t.Fatalf("%x does not survive being written as %x", data, once)
			}
		}
	})
}
