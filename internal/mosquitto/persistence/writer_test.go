package persistence

import (
	"cmp"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A writer makes the databases that the installed Mosquitto cannot: those of other versions and processors, and damaged ones.
type writer struct {
	layout
	data []byte
	// ends has the end of each chunk.
	ends   []int
	client string
}

// A layout is how one Mosquitto writes. The zero value is version 6, on a 64-bit little-endian processor.
type layout struct {
	version          uint32
	bigEndian, x86   bool
	savedWhenRunning bool
}

func newWriter(l layout) *writer {
	l.version = cmp.Or(l.version, 6)
	w := &writer{layout: l, data: slices.Concat([]byte(magic), be32(0), be32(l.version))}
	return w.chunk(settingsChunk, w.native(1000), []byte{flag(!l.savedWhenRunning), 8, 0, 0}, w.padding())
}

func be16(n int) []byte    { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func be32(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (w *writer) native(n int64) []byte {
	if w.bigEndian {
		return binary.BigEndian.AppendUint64(nil, uint64(n))
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(n))
}

func (w *writer) padding() []byte { return make([]byte, 4*flag(!w.x86)) }

func (w *writer) chunk(kind chunkKind, parts ...[]byte) *writer {
	data := slices.Concat(parts...)
	w.data = append(append(append(w.data, be32(uint32(kind))...), be32(uint32(len(data)))...), data...)
	w.ends = append(w.ends, len(w.data))
	return w
}

func withLength(properties []byte) []byte {
	if len(properties) == 0 {
		return nil
	}
	return append(binary.AppendUvarint(nil, uint64(len(properties))), properties...)
}

type testMessage struct {
	id                   int64
	topic, payload, user string
	properties           []byte
	expiresAt            int64
	retain               bool
}

func (w *writer) message(m testMessage) *writer {
	const publisher = "pump"
	return w.chunk(messageChunk, w.native(m.id), w.native(m.expiresAt), be32(uint32(len(m.payload))), be16(1),
		be16(len(publisher)), be16(len(m.user)), be16(len(m.topic)), be16(1883), []byte{2, flag(m.retain)},
		[]byte(publisher+m.user+m.topic+m.payload), withLength(m.properties))
}

func (w *writer) retained(id int64) *writer { return w.chunk(retainedChunk, w.native(id)) }

// session begins one that never expires.
func (w *writer) session(id string) *writer {
	return w.record(clientRecord{id: id, port: 1883, expiry: math.MaxUint32})
}

func (w *writer) record(c clientRecord) *writer {
	w.client = c.id
	fixed := slices.Concat(w.native(c.expiresAt), be32(c.expiry), be16(7), be16(len(c.id)))
	if w.version == 5 {
		return w.chunk(clientChunk, fixed, []byte(c.id))
	}
	return w.chunk(clientChunk, fixed, be16(int(c.port)), be16(len(c.user)), w.padding(), []byte(c.id+c.user))
}

const (
	stateAwaitPuback = 3
	statePublishQoS2 = 4
	stateAwaitPubrec = 5
	stateAwaitPubrel = 7
)

type testDelivery struct {
	id             int64
	packetID       int
	qos, state     byte
	retain         bool
	subscriptionID uint64
}

// delivery adds one to the latest session. One that awaits PUBREL is incoming.
func (w *writer) delivery(d testDelivery) *writer {
	var properties []byte
	if d.subscriptionID != 0 {
		properties = binary.AppendUvarint([]byte{11}, d.subscriptionID)
	}
	return w.chunk(deliveryChunk, w.native(d.id), be16(d.packetID), be16(len(w.client)),
		[]byte{d.qos, d.state, flag(d.retain) << 4, flag(d.state != stateAwaitPubrel)}, []byte(w.client), withLength(properties))
}

func (w *writer) queued(ids ...int64) *writer {
	for _, id := range ids {
		w.delivery(testDelivery{id: id, packetID: 1, qos: 1, state: stateQueued})
	}
	return w
}

func (w *writer) subscription(clientID string, sub message.Subscription) *writer {
	options := flag(sub.NoLocal)<<2 | flag(sub.RetainAsPublished)<<3 | byte(sub.RetainHandling)<<4
	return w.chunk(subscriptionChunk, be32(sub.ID), be16(len(clientID)), be16(len(sub.Filter)), []byte{byte(sub.QoS), options, 0, 0}, []byte(clientID+sub.Filter))
}

var testLimits = message.Limits{MaxTopicLength: 100, MaxTopicDepth: 10}

// options puts the database in a file, and names a folder for its store.
func (w *writer) options(t *testing.T) Options {
	dir := t.TempDir()
	o := Options{Path: filepath.Join(dir, "mosquitto.db"), StoreDir: filepath.Join(dir, "data"), Limits: testLimits}
	st.Must(t, os.WriteFile(o.Path, w.data, 0o400))
	return o
}

// An imported is a store that Import has made, opened anew.
type imported struct {
	Report
	storage.Snapshot
	store *storage.Store
	t     *testing.T
}

// mustImport also requires that a dry run reports the same.
func mustImport(t *testing.T, o Options) imported {
	t.Helper()
	dry := o
	dry.StoreDir, dry.Progress = "", nil
	foreseen, err := Import(t.Context(), dry)
	st.Must(t, err)
	report, err := Import(t.Context(), o)
	st.Must(t, err)
	st.Equal(t, "the report of a dry run", foreseen, report)
	store, _ := brokertest.OpenStore(t, o.StoreDir)
	snapshot, err := store.Load()
	st.Must(t, err)
	return imported{report, snapshot, store, t}
}

func (im imported) session(clientID string) *storage.StoredSession {
	im.t.Helper()
	at := slices.IndexFunc(im.Snapshot.Sessions, func(s *storage.StoredSession) bool { return s.Client.ID == clientID })
	if at < 0 {
		im.t.Fatalf("%s has no session", clientID)
	}
	return im.Snapshot.Sessions[at]
}

// entries can be called once for a queue.
func (im imported) entries(queueID uint64) (all []storage.Entry) {
	im.t.Helper()
	for queue := im.store.OpenQueue(queueID, new(outlet)); uint64(len(all))+1 < queue.Tail(); {
		entries, err := queue.Read(uint64(len(all)) + 1)
		st.Must(im.t, err)
		all = append(all, entries...)
	}
	return all
}

func (im imported) payloads(queueID uint64) (payloads []string) {
	for _, entry := range im.entries(queueID) {
		payloads = append(payloads, string(entry.Body.Payload))
	}
	return payloads
}

// values has each retained value as "topic payload".
func (im imported) values() (lines []string) {
	for _, v := range st.AllRetained(im.t, im.store) {
		lines = append(lines, v.Name+" "+string(v.Body.Payload))
	}
	slices.Sort(lines)
	return lines
}
