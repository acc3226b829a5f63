package hooks_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// These tests compare package wire with mochi's decoder.

const fuzzProperties = "\x01\x01\x03\x00\x01t\x08\x00\x01r\x09\x00\x01\xff\x26\x00\x01k\x00\x01v"

func fuzzVersion(n byte) wire.Version { return wire.V31 + wire.Version(n%3) }

// mochiDecode decodes a copy of body. It sets only those flags that a decoder reads.
func mochiDecode(first byte, body []byte, v wire.Version) (packets.Packet, error) {
	pk := packets.Packet{
		ProtocolVersion: byte(v),
		FixedHeader:     packets.FixedHeader{Type: first >> 4, Qos: first >> 1 & 3, Remaining: len(body)},
	}
	decode := map[wire.Kind]func([]byte) error{
		wire.Connect: pk.ConnectDecode, wire.Publish: pk.PublishDecode, wire.Puback: pk.PubackDecode,
		wire.Pubrec: pk.PubrecDecode, wire.Pubrel: pk.PubrelDecode, wire.Pubcomp: pk.PubcompDecode,
		wire.Subscribe: pk.SubscribeDecode, wire.Unsubscribe: pk.UnsubscribeDecode,
		wire.Pingreq: pk.PingreqDecode, wire.Disconnect: pk.DisconnectDecode,
	}[wire.KindOf(first)]
	err := decode(slices.Clip(bytes.Clone(body)))
	return pk, err
}

// mochiReadPacket decodes a whole packet, from its first byte on.
func mochiReadPacket(t *testing.T, packet []byte, v wire.Version) packets.Packet {
	t.Helper()
	var header packets.FixedHeader
	if err := header.Decode(packet[0]); err != nil {
		t.Fatalf("mochi refuses the first byte of %x: %v", packet, err)
	}
	rest := bytes.NewBuffer(packet[1:])
	if length, _, err := packets.DecodeLength(rest); err != nil || length != rest.Len() {
		t.Fatalf("mochi reads the length of %x as %d, with error %v", packet, length, err)
	}
	pk, err := mochiDecode(packet[0], rest.Bytes(), v)
	if err != nil {
		t.Fatalf("mochi refuses %x: %v", packet, err)
	}
	pk.FixedHeader = header
	return pk
}

// mochiProperties decodes the properties that pass through the broker.
func mochiProperties(t *testing.T, list []byte) (p packets.Properties) {
	t.Helper()
	if _, err := p.Decode(packets.Publish, bytes.NewBuffer(append(binary.AppendUvarint(nil, uint64(len(list))), list...))); err != nil {
		t.Fatalf("mochi refuses the properties %x: %v", list, err)
	}
	return p
}

func agreeWithMochi[V any](t *testing.T, what string, ours, mochis V) {
	t.Helper()
	if !reflect.DeepEqual(ours, mochis) {
		t.Errorf("%s: wire has %+v, mochi has %+v", what, ours, mochis)
	}
}

func FuzzParsePublish(f *testing.F) {
	f.Add(byte(0), byte(1), []byte("\x00\x03a/bpayload"))
	f.Add(byte(2), byte(2), []byte("\x00\x01a\x00\x07\x00payload"))
	f.Add(byte(13), byte(2), []byte("\x00\x01a\x00\x07\x1d\x23\x00\x01\x02\x00\x00\x00\x09"+fuzzProperties+"payload"))
	f.Fuzz(func(t *testing.T, flags, version byte, body []byte) {
		first, v := byte(wire.Publish)<<4|flags&0x0F, fuzzVersion(version)
		var p message.Publish
		before := time.Now().UnixMilli()
		alias, err := wire.ParsePublish(first, bytes.Clone(body), v, &p)
		after := time.Now().UnixMilli()
		if err != nil || !wire.ValidText(p.Name) { // the broker checks the name, not wire
			return
		}
		if v == wire.V31 {
			first &^= wire.DupFlag // mochi refuses it at QoS 0
		}
		pk := mochiReadPacket(t, append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...), v)
		agreeWithMochi(t, "topic", string(p.Name), pk.TopicName)
		agreeWithMochi(t, "payload", string(p.Payload), string(pk.Payload))
		agreeWithMochi(t, "packet ID", p.PacketID, pk.PacketID)
		agreeWithMochi(t, "QoS", byte(p.QoS), pk.FixedHeader.Qos)
		agreeWithMochi(t, "retain", p.Retain, pk.FixedHeader.Retain)
		agreeWithMochi(t, "response topic", string(p.ResponseTopic), pk.Properties.ResponseTopic)
		agreeWithMochi(t, "correlation", mochiProperties(t, p.Correlation).CorrelationData, pk.Properties.CorrelationData)

		interval := int64(pk.Properties.MessageExpiryInterval)
		if start := p.Expires - interval*1000; start != 0 && (start < before || start > after) {
			t.Errorf("read at %d, an interval of %d s ends at %d", before, interval, p.Expires)
		}
		ours := mochiProperties(t, p.Properties)
		ours.TopicAlias, ours.TopicAliasFlag, ours.MessageExpiryInterval = alias, alias != 0, uint32(interval)
		agreeWithMochi(t, "properties", ours, pk.Properties)
	})
}

func FuzzAppendPublish(f *testing.F) {
	f.Add(byte(1), byte(0), "a/b", []byte("payload"), []byte{}, uint16(0), uint16(0), uint32(0))
	f.Add(byte(2), byte(0xFE), "a", make([]byte, 120), []byte(fuzzProperties), uint16(7), uint16(3), uint32(300))
	f.Fuzz(func(t *testing.T, version, flags byte, name string, payload, properties []byte, packetID, alias uint16, id uint32) {
		// Properties reach AppendPublish only by way of ParsePublish.
		var p message.Publish
		_, err := wire.ParsePublish(0x30, append(binary.AppendUvarint([]byte{0, 0}, uint64(len(properties))), properties...), wire.V5, &p)
		if err != nil || !wire.ValidText([]byte(name)) || len(name) > math.MaxUint16 {
			return
		}
		m := message.Message{Payload: payload, Properties: p.Properties}
		e := message.Envelope{Name: name, QoS: message.QoS(flags & 3 % 3), Retain: flags&4 != 0}
		h := wire.Header{Version: fuzzVersion(version)}
		if e.QoS > message.AtMostOnce {
			h.PacketID, h.Dup = packetID, flags&8 != 0
		}
		if flags&16 != 0 {
			m.Expires = 1 // long past, so that the interval does not depend on the clock
		}
		if id %= 1 << 28; id != 0 {
			e.SubscriptionIDs = []uint32{id, 1}
		}
		var want packets.Properties
		if h.Version == wire.V5 {
			h.Alias, h.AliasKnown = alias, alias != 0 && flags&32 != 0
			want = mochiProperties(t, m.Properties)
			want.TopicAlias, want.TopicAliasFlag, want.MessageExpiryInterval = alias, alias != 0, uint32(m.Expires)
			for _, id := range e.SubscriptionIDs {
				want.SubscriptionIdentifier = append(want.SubscriptionIdentifier, int(id))
			}
		}
		if h.AliasKnown {
			name = ""
		}

		packet, fits := wire.AppendPublish(nil, h, &e, &m, wire.MaxPacketSize)
		if !fits {
			t.Fatal("the packet does not fit")
		}
		pk := mochiReadPacket(t, packet, h.Version)
		agreeWithMochi(t, "header", packets.FixedHeader{Type: packets.Publish, Qos: byte(e.QoS), Dup: h.Dup, Retain: e.Retain}, pk.FixedHeader)
		agreeWithMochi(t, "topic", name, pk.TopicName)
		agreeWithMochi(t, "payload", string(payload), string(pk.Payload))
		agreeWithMochi(t, "packet ID", h.PacketID, pk.PacketID)
		agreeWithMochi(t, "properties", want, pk.Properties)
	})
}

func FuzzParseAck(f *testing.F) {
	f.Add(byte(0), byte(1), []byte("\x00\x01"))
	f.Add(byte(0x22), byte(2), []byte("\x00\x01\x92\x04\x1f\x00\x01r"))
	f.Fuzz(func(t *testing.T, kindAndFlags, version byte, body []byte) {
		first, v := byte(wire.Puback)<<4|kindAndFlags&0x3F, fuzzVersion(version)
		ack, err := wire.ParseAck(first, body, v)
		if err != nil {
			return
		}
		pk, err := mochiDecode(first, body, v)
		agreeWithMochi(t, "error", nil, err)
		agreeWithMochi(t, "ack", ack, wire.Ack{Kind: wire.Kind(pk.FixedHeader.Type), PacketID: pk.PacketID, Code: message.Code(pk.ReasonCode)})
	})
}

func FuzzAppendAck(f *testing.F) {
	f.Add(byte(0), byte(1), uint16(1), byte(0), "", uint16(100))
	f.Add(byte(1), byte(2), uint16(258), byte(0x97), "the store is full", uint16(100))
	f.Fuzz(func(t *testing.T, kind, version byte, packetID uint16, code byte, reason string, limit uint16) {
		const shortest = 5 // with a code, which is sent whatever the limit
		if !wire.ValidText([]byte(reason)) {
			return
		}
		ack, v := wire.Ack{Kind: wire.Puback + wire.Kind(kind%4), PacketID: packetID, Code: message.Code(code), Reason: reason}, fuzzVersion(version)
		packet := wire.AppendAck(nil, ack, v, int(limit))
		if len(packet) > max(int(limit), shortest) {
			t.Errorf("%d bytes exceed the limit of %d", len(packet), limit)
		}
		if v != wire.V5 {
			ack.Code = message.Success
		}
		if ack.Code == message.Success || len(wire.AppendAck(nil, ack, v, wire.MaxPacketSize)) > int(limit) {
			ack.Reason = ""
		}
		pk := mochiReadPacket(t, packet, v)
		agreeWithMochi(t, "ack", ack, wire.Ack{
			Kind: wire.Kind(pk.FixedHeader.Type), PacketID: pk.PacketID, Code: message.Code(pk.ReasonCode), Reason: pk.Properties.ReasonString,
		})
	})
}

func FuzzCheck(f *testing.F) {
	f.Add(byte(wire.Subscribe), byte(1), []byte("\x00\x01\x00\x01a\x01"))
	f.Add(byte(wire.Subscribe), byte(2), []byte("\x00\x01\x02\x0b\x05\x00\x01a\x2d"))
	f.Add(byte(wire.Subscribe), byte(2), []byte("\x00\x01\x00\x00\x01a")) // mochi panics on this one
	f.Add(byte(wire.Subscribe), byte(2), []byte("\x00\x01\x1d\x26\x00\x08priority\x00\x011\x26\x00\x04when\x00\x06retain\x00\x01a\x01"))
	f.Add(byte(wire.Unsubscribe), byte(2), []byte("\x00\x01\x07\x26\x00\x01k\x00\x01v\x00\x01a"))
	f.Add(byte(wire.Disconnect), byte(2), []byte("\x04\x05\x11\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, kind, version byte, body []byte) {
		first, v := kind<<4, fuzzVersion(version)
		if wire.Check(wire.KindOf(first), body, v) != nil {
			return
		}
		_, err := mochiDecode(first, body, v)
		agreeWithMochi(t, "error", nil, err)
	})
}

func FuzzCheckConnect(f *testing.F) {
	f.Add([]byte("\x00\x06MQIsdp\x03\x02\x00\x3c\x00\x01c"))
	f.Add([]byte("\x00\x04MQTT\x04\xc6\x00\x3c\x00\x01c\x00\x01t\x00\x01p\x00\x01u\x00\x01s"))
	f.Add([]byte("\x00\x04MQTT\x05\x04\x00\x3c\x03\x21\x00\x09\x00\x01c\x1a\x18\x00\x00\x00\x05" + fuzzProperties + "\x00\x01t\x00\x01p"))
	f.Add([]byte("\x00\x06MQIsdp\x83\xfb\x00\x3c\x00\x01c"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := wire.NormalizeConnect([]byte{byte(wire.Connect) << 4}, body); err != nil {
			t.Fatalf("a CONNECT with no flags is refused: %v", err)
		}
		will, err := wire.CheckConnect(body)
		if err != nil {
			return
		}
		pk, err := mochiDecode(byte(wire.Connect)<<4, body, wire.V311)
		if err != nil { // mochi alone checks the text of the client ID and the will's topic
			return
		}
		theirs := pk.Connect.WillProperties
		theirs.WillDelayInterval, theirs.MessageExpiryInterval = 0, 0
		agreeWithMochi(t, "will properties", mochiProperties(t, will.PassThrough), theirs)
		agreeWithMochi(t, "response topic", will.ResponseTopic, theirs.ResponseTopic)
	})
}
