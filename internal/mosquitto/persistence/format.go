package persistence

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A database is a header and then chunks, each with its kind and length in front. A chunk begins with a C
// structure, so its padding depends on the processor. Numbers of up to 4 bytes are big-endian, and those of 8 are
// in the processor's order. There is no checksum, and nothing marks the end.

const (
	magic = "\x00\xb5\x00mosquitto db"
	// After the magic come 4 unused bytes, and the version.
	headerSize      = int64(len(magic) + 8)
	chunkHeaderSize = 8

	// Version 5 is written by Mosquitto 1.6.0 to 1.6.10. Version 6 adds the user and listener of a session.
	oldestVersion, newestVersion = 5, 6

	// maxTexts is more than the structure and the texts of any chunk. Only a message has more than those.
	maxTexts = 4 << 16
)

type chunkKind uint32

const (
	settingsChunk chunkKind = iota + 1
	messageChunk
	deliveryChunk
	retainedChunk
	subscriptionChunk
	clientChunk
)

// A chunk's data is valid until its reader's next call.
type chunk struct {
	kind chunkKind
	at   int64 // where its header is in the file
	data []byte
}

func (c chunk) end() int64 { return c.at + chunkHeaderSize + int64(len(c.data)) }

// damaged is the error for what no Mosquitto would have written.
func damaged(at int64, cause error) error {
	return fmt.Errorf("the database is damaged at byte %d: %w", at, cause)
}

func readVersion(file io.ReaderAt, size int64) (int, error) {
	header := make([]byte, min(size, headerSize))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), header); err != nil {
		return 0, err
	}
	switch {
	case size == 0:
		return 0, errors.New("the file is empty; delete it to go on without a database")
	case bytes.HasPrefix(header, []byte("SQLite format 3")):
		return 0, errors.New("this is a database of Mosquitto's SQLite plugin, which cannot be imported")
	case size < headerSize || !bytes.HasPrefix(header, []byte(magic)):
		return 0, errors.New("this is not a Mosquitto database")
	}
	switch version := binary.BigEndian.Uint32(header[headerSize-4:]); {
	case version < oldestVersion:
		return 0, fmt.Errorf("the database has version %d, from before Mosquitto 1.6; start and stop a later Mosquitto, which converts it", version)
	case version > newestVersion:
		return 0, fmt.Errorf("the database has version %d, and the newest that can be imported is %d, of Mosquitto 2.1", version, newestVersion)
	default:
		return int(version), nil
	}
}

// A chunkReader reads the chunks of a part of the file, in order.
type chunkReader struct {
	in      *bufio.Reader
	at, end int64
	data    []byte
}

func newChunkReader(file io.ReaderAt, at, end, buffer int64) *chunkReader {
	return &chunkReader{in: bufio.NewReaderSize(io.NewSectionReader(file, at, end-at), int(min(buffer, end-at))), at: at, end: end}
}

func (r *chunkReader) more() bool { return r.at < r.end }

var errCutOff = errors.New("the file ends in the middle of a record")

func (r *chunkReader) next() (chunk, error) {
	if r.end-r.at < chunkHeaderSize {
		return chunk{}, damaged(r.at, errCutOff)
	}
	r.data = slices.Grow(r.data[:0], chunkHeaderSize)[:chunkHeaderSize]
	if _, err := io.ReadFull(r.in, r.data); err != nil {
		return chunk{}, err
	}
	c, length := chunk{kind: chunkKind(binary.BigEndian.Uint32(r.data)), at: r.at}, int64(binary.BigEndian.Uint32(r.data[4:]))
	switch {
	case c.kind < settingsChunk || c.kind > clientChunk:
		return c, damaged(c.at, fmt.Errorf("a record is of the unknown kind %d", c.kind))
	case length > maxTexts && (c.kind != messageChunk || length > maxTexts+wire.MaxPacketSize):
		return c, damaged(c.at, fmt.Errorf("a record claims to have %d bytes", length))
	case length > r.end-r.at-chunkHeaderSize:
		return c, damaged(c.at, errCutOff)
	}
	r.data, r.at = slices.Grow(r.data[:0], int(length))[:length], r.at+chunkHeaderSize+length
	_, err := io.ReadFull(r.in, r.data)
	c.data = r.data
	return c, err
}

// A decoder takes the fields of a chunk in turn. After a fault it gives zeros, and finish reports the first.
type decoder struct {
	data []byte
	err  error
}

func (d *decoder) require(holds bool, fault string) {
	if !holds && d.err == nil {
		d.err = errors.New(fault)
	}
}

func (d *decoder) bytes(count uint32) (taken []byte) {
	if d.require(uint64(count) <= uint64(len(d.data)), "is shorter than its fields"); d.err == nil {
		taken, d.data = d.data[:count], d.data[count:]
	}
	return taken
}

func (d *decoder) number(size uint32) (n uint32) {
	for _, b := range d.bytes(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (d *decoder) eightBytes() (field [8]byte) {
	copy(field[:], d.bytes(8))
	return field
}

// messageID is only compared with others. In the wrong byte order it would still tell messages apart.
func (d *decoder) messageID() uint64 {
	field := d.eightBytes()
	return binary.LittleEndian.Uint64(field[:])
}

// unixTime is in seconds, or 0 for none. A time leaves its top three bytes empty, so of the two byte orders the right
// one gives the smaller number. What is too large in both has overflowed a 32-bit clock, and is as good as never.
func (d *decoder) unixTime() int64 {
	field := d.eightBytes()
	if seconds := min(binary.LittleEndian.Uint64(field[:]), binary.BigEndian.Uint64(field[:])); seconds < 1<<40 {
		return int64(seconds)
	}
	return 0
}

func (d *decoder) qos() message.QoS {
	qos := message.QoS(d.number(1))
	d.require(qos <= message.ExactlyOnce, "has a QoS above 2")
	return qos
}

// name is a topic, filter or client ID.
func (d *decoder) name(length uint32) []byte {
	text := d.bytes(length)
	d.require(length > 0 && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0, "has a name that is empty or is not text")
	return text
}

// properties takes the rest of the chunk, which is nothing or a list as in an MQTT 5 packet, and returns it without its length.
func (d *decoder) properties() []byte {
	if len(d.data) == 0 {
		return nil
	}
	return d.bytes(d.varint())
}

func (d *decoder) varint() uint32 {
	n, size := binary.Uvarint(d.data[:min(len(d.data), 4)])
	d.require(size > 0, "has a malformed number")
	d.bytes(uint32(max(size, 0)))
	return uint32(n)
}

func (d *decoder) finish(what string) error {
	if d.require(len(d.data) == 0, "is longer than its fields"); d.err != nil {
		return fmt.Errorf("the record of %s %w", what, d.err)
	}
	return nil
}

// decodeSettings reports whether Mosquitto wrote the file as it shut down.
func decodeSettings(data []byte) (atShutdown bool, _ error) {
	d := decoder{data: data}
	d.messageID() // the last that was given out
	atShutdown = d.number(1) != 0
	d.require(d.number(1) == 8, "says that message IDs do not have 8 bytes")
	if d.bytes(2); len(d.data) > 0 { // 32-bit x86 has less padding
		d.bytes(4)
	}
	return atShutdown, d.finish("the settings")
}

// A messageRecord is a message that deliveries and retained values refer to. Its slices point into its chunk.
type messageRecord struct {
	message.Message
	id             uint64
	topic          []byte
	clientID, user []byte // of its publisher
	port           uint16
}

func decodeMessage(data []byte) (m messageRecord, _ error) {
	d := decoder{data: data}
	m.id, m.Expires = d.messageID(), d.unixTime()*1000
	payloadLength := d.number(4)
	d.bytes(2) // the publisher's packet ID
	idLength, userLength, topicLength := d.number(2), d.number(2), d.number(2)
	m.port, m.QoS, m.Retain = uint16(d.number(2)), d.qos(), d.number(1) != 0
	m.clientID, m.user, m.topic = d.bytes(idLength), d.bytes(userLength), d.name(topicLength)
	m.Payload, m.Properties = d.bytes(payloadLength), d.properties()
	return m, d.finish("a message")
}

func decodeRetained(data []byte) (messageID uint64, _ error) {
	d := decoder{data: data}
	messageID = d.messageID()
	return messageID, d.finish("a retained value")
}

// A clientRecord is a persistent session. Its deliveries follow it directly.
type clientRecord struct {
	id, user string
	port     uint16 // 0 if Mosquitto did not know it
	// expiresAt is in Unix seconds. It is 0 if the session does not expire, and may be 0 if its client was connected.
	expiresAt int64
	expiry    uint32 // the Session Expiry Interval
}

func decodeClient(data []byte, version int) (c clientRecord, _ error) {
	d := decoder{data: data}
	c.expiresAt, c.expiry = d.unixTime(), d.number(4)
	d.bytes(2) // the last packet ID that was given out
	idLength, userLength := d.number(2), uint32(0)
	if version > oldestVersion {
		c.port, userLength = uint16(d.number(2)), d.number(2)
		if uint32(len(d.data)) > idLength+userLength { // 32-bit x86 has no padding here
			d.bytes(4)
		}
	}
	c.id, c.user = string(d.name(idLength)), string(d.bytes(userLength))
	return c, d.finish("a session")
}

// The states of a delivery that matter here. Each of the others means that a PUBLISH may be on its way.
const (
	stateResendPubrel = 6
	stateAwaitPubcomp = 9
	stateQueued       = 11
)

// A deliveryRecord is a message on its way to a client, or a QoS 2 message from it that awaits its PUBREL.
type deliveryRecord struct {
	messageID       uint64
	subscriptionIDs []uint32
	packetID        uint16
	qos             message.QoS
	retain          bool
	incoming        bool
	// inflight is set if the client may have been sent the PUBLISH, and released if it has answered with PUBREC.
	inflight, released bool
}

func decodeDelivery(data []byte) (r deliveryRecord, clientID []byte, _ error) {
	const subscriptionIDProperty = 11
	d := decoder{data: data}
	r.messageID, r.packetID = d.messageID(), uint16(d.number(2))
	idLength := d.number(2)
	r.qos = d.qos()
	state, flags, direction := d.number(1), d.number(1), d.number(1)
	d.require(state > 0 && state <= stateQueued && direction <= 1, "has an unknown state")
	r.retain, r.incoming = flags>>4 != 0, direction == 0
	wasSent := flags&0x0F != 0
	r.inflight = !r.incoming && r.qos > message.AtMostOnce && (state != stateQueued || wasSent)
	r.released = r.inflight && r.qos == message.ExactlyOnce && (state == stateResendPubrel || state == stateAwaitPubcomp)
	d.require(r.packetID != 0 || !r.inflight && !r.incoming, "has no packet ID")
	clientID = d.name(idLength)
	for list := (decoder{data: d.properties()}); len(list.data) > 0 && d.err == nil; {
		property, id := list.number(1), list.varint()
		d.require(property == subscriptionIDProperty && id != 0, "has a property that is no subscription identifier")
		r.subscriptionIDs = append(r.subscriptionIDs, id)
	}
	return r, clientID, d.finish("a queued message")
}

func decodeSubscription(data []byte) (sub message.Subscription, clientID string, _ error) {
	const maxSubscriptionID = 1<<28 - 1
	d := decoder{data: data}
	sub.ID = d.number(4)
	idLength, filterLength := d.number(2), d.number(2)
	sub.QoS = d.qos()
	options := d.number(1) // as in a SUBSCRIBE
	sub.NoLocal, sub.RetainAsPublished, sub.RetainHandling = options&0x04 != 0, options&0x08 != 0, message.RetainHandling(options>>4&3)
	d.require(sub.ID <= maxSubscriptionID && sub.RetainHandling <= message.RetainedNever, "has options that MQTT does not allow")
	d.bytes(2)
	clientID, sub.Filter = string(d.name(idLength)), string(d.name(filterLength))
	return sub, clientID, d.finish("a subscription")
}
