package persistence

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

var (
	contentType = []byte("\x03\x00\x04text")
	inAYear     = time.Now().AddDate(1, 0, 0).Unix()
	anHourAgo   = time.Now().Add(-time.Hour).Unix()
	allOptions  = message.Subscription{Filter: "a/#", ID: 300, QoS: 2, NoLocal: true, RetainAsPublished: true, RetainHandling: message.RetainedNever}
)

// sample has a chunk of each kind.
func sample(l layout) *writer {
	return newWriter(l).
		message(testMessage{id: 2, topic: "a/b", payload: "\x00\xff", properties: contentType, expiresAt: inAYear, retain: true, user: "ann"}).
		message(testMessage{id: 1, topic: "a/c", payload: "older"}).
		record(clientRecord{id: "lamp", port: 1883, expiry: 2 * 365 * 86400, expiresAt: inAYear}).
		delivery(testDelivery{id: 1, packetID: 9, qos: 2, state: stateAwaitPubrec}).
		delivery(testDelivery{id: 2, packetID: 10, qos: 1, state: stateQueued, retain: true, subscriptionID: 300}).
		subscription("lamp", allOptions).
		retained(2)
}

func TestEveryLayoutGivesTheSameStore(t *testing.T) {
	t.Parallel()
	for _, l := range []layout{{version: 5}, {version: 6}, {version: 5, x86: true}, {version: 6, x86: true}, {version: 6, bigEndian: true}} {
		t.Run(fmt.Sprintf("%+v", l), func(t *testing.T) {
			t.Parallel()
			o := sample(l).options(t)
			o.Listeners = []Listener{{Port: 1, Realm: "site", Named: true, Anonymous: true}}
			im := mustImport(t, o)
			im.Notes = nil
			st.Equal(t, "the report", im.Report, Report{Version: int(l.version), Retained: 1, Sessions: 1, Subscriptions: 1, Queued: 1, Inflight: 1})

			want := message.Message{Payload: []byte("\x00\xff"), Properties: contentType, Expires: inAYear * 1000, QoS: 2, Retain: true}
			value := st.AllRetained(t, im.store)[0]
			st.Equal(t, "the retained value", value.Body.Message, want)
			st.Equal(t, "its publisher", value.Publisher, virtualtopic.Client{ID: "pump", User: "site::ann"})

			s := im.session("lamp")
			st.Equal(t, "when the session expires", s.DisconnectedAt.Unix()+int64(s.Expiry), inAYear)
			st.Equal(t, "the subscriptions", s.Subscriptions, []message.Subscription{allOptions})
			st.Equal(t, "in flight", s.Progress, storage.Progress{Next: 2, Inflight: []storage.Inflight{{Seq: 1, PacketID: 9, ExactlyOnce: true}}})
			entries := im.entries(s.ID)
			st.Equal(t, "the first entry", entries[0].Envelope, message.Envelope{Name: "a/c", QoS: 2})
			st.Equal(t, "the second", entries[1].Envelope, message.Envelope{Name: "a/b", QoS: 1, Retain: true, SubscriptionIDs: []uint32{300}})
			st.Equal(t, "its message", entries[1].Body.Message, want)
		})
	}
}

func wantRefusal(t *testing.T, o Options, part string) {
	t.Helper()
	if _, err := Import(t.Context(), o); err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
	if _, err := os.Stat(o.StoreDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the store's folder was left behind: %v", err)
	}
}

func TestADamagedOrUnknownDatabaseIsRefusedWhole(t *testing.T) {
	t.Parallel()
	good := func() *writer { return sample(layout{}) }
	one := func() *writer { return newWriter(layout{}).message(testMessage{id: 1, topic: "a"}) }
	text := func(data string) *writer { return &writer{data: []byte(data)} }
	claims := func(kind chunkKind, length uint32) *writer {
		return &writer{data: slices.Concat(one().data, be32(uint32(kind)), be32(length))}
	}
	for want, w := range map[string]*writer{
		"is empty":                      text(""),
		"not a Mosquitto database":      text("persistence true\npersistence_location /var/lib\n"),
		"SQLite plugin":                 text("SQLite format 3\x00" + strings.Repeat("\x00", 99)),
		"start and stop a later":        newWriter(layout{version: 4}),
		"has version 7":                 newWriter(layout{version: 7}),
		"unknown kind 7":                good().chunk(7),
		"unknown kind 0":                {data: append(good().data, make([]byte, 4096)...)},
		"claims to have 4294967295":     claims(messageChunk, math.MaxUint32),
		"ends in the middle":            claims(messageChunk, 200<<20),
		"out of place":                  good().message(testMessage{id: 3, topic: "a"}),
		"the same ID":                   one().message(testMessage{id: 1, topic: "b"}).retained(1),
		"the same client ID":            good().session("lamp"),
		"message that is not there":     good().retained(3),
		"does not follow its session":   good().queued(1),
		"is empty or is not text":       newWriter(layout{}).message(testMessage{id: 1, topic: "a\xff"}),
		"has a QoS above 2":             one().session("a").delivery(testDelivery{id: 1, packetID: 1, qos: 3, state: stateQueued}),
		"has an unknown state":          one().session("a").delivery(testDelivery{id: 1, packetID: 1, qos: 1, state: 12}),
		"has no packet ID":              one().session("a").delivery(testDelivery{id: 1, qos: 1, state: stateAwaitPuback}),
		"is longer than its fields":     one().chunk(retainedChunk, make([]byte, 9)),
		"is shorter than its fields":    one().chunk(subscriptionChunk, be32(0), be16(1), be16(60000), be32(0), []byte("ab")),
		"options that MQTT does not":    good().subscription("lamp", message.Subscription{Filter: "b", ID: 1 << 28}),
		"is no subscription identifier": one().session("a").delivery(testDelivery{id: 1, qos: 1, state: stateQueued, subscriptionID: 1 << 30}),
	} {
		t.Run(want, func(t *testing.T) { wantRefusal(t, w.options(t), want) })
	}
}

func dryRunOf(ctx context.Context, data []byte) (Report, error) {
	return importFile(ctx, Options{Limits: testLimits}, bytes.NewReader(data), int64(len(data)))
}

func TestADatabaseThatEndsInsideARecordIsRefused(t *testing.T) {
	t.Parallel()
	w := sample(layout{})
	for size := range len(w.data) {
		report, err := dryRunOf(t.Context(), w.data[:size])
		if isWhole := slices.Contains(w.ends, size); isWhole != (err == nil) {
			t.Errorf("the first %d bytes give the error %v", size, err)
		}
		// Nothing marks the end of a database, but the messages that have lost their records show.
		if size == w.ends[2] {
			st.Equal(t, "the notes", report.Notes, []string{string(notPersistent) + ": 2."})
		}
	}
}

func TestAStoreIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	o := sample(layout{}).options(t)
	im := mustImport(t, o)
	o.Path = newWriter(layout{}).options(t).Path
	if _, err := Import(t.Context(), o); err == nil || !strings.Contains(err.Error(), "already holds a store") {
		t.Errorf("a second import got %v", err)
	}
	st.Equal(t, "the values", im.values(), []string{"a/b \x00\xff"})
}

func manyValues(count int64) *writer {
	w := newWriter(layout{})
	for id := range count {
		w.message(testMessage{id: id, topic: fmt.Sprint("a/", id), payload: "on"})
	}
	for id := range count {
		w.retained(id)
	}
	return w
}

func TestProgressRisesToTheSizeOfTheFile(t *testing.T) {
	t.Parallel()
	w := manyValues(2000)
	o := w.options(t)
	var told []int64
	o.Progress = func(done, total int64) {
		st.Equal(t, "the total", total, int64(len(w.data)))
		told = append(told, done)
	}
	st.Equal(t, "the values", len(mustImport(t, o).values()), 2000)
	if !slices.IsSorted(told) || len(told) < 100 || len(told) > 1001 || told[len(told)-1] != int64(len(w.data)) {
		t.Errorf("the progress was %v", told)
	}
}

func TestAnImportThatIsStoppedLeavesNoStore(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	o := manyValues(2000).options(t)
	o.Progress = func(done, total int64) {
		if done > total/2 {
			if _, err := storage.Open(storage.Options{Dir: o.StoreDir}); err == nil || !strings.Contains(err.Error(), "has not finished") {
				t.Errorf("opening half a store got %v", err)
			}
			stop()
		}
	}
	if _, err := Import(ctx, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(o.StoreDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the store's folder was left behind: %v", err)
	}
}

func TestWhatCannotBeTakenIsCountedAndNamed(t *testing.T) {
	t.Parallel()
	w := newWriter(layout{})
	messages := []testMessage{
		{topic: "$foo/kept"}, {topic: strings.Repeat("x/", 10)}, {topic: "$ctrl/a"}, {topic: "$tenant/acme/a"}, {topic: "$SYS/broker/uptime"}, {topic: "bell\a"},
		{topic: "stale", expiresAt: anHourAgo}, {topic: "format", properties: []byte{1, 2}}, {topic: "ask", properties: []byte("\x08\x00\x07$ctrl/x")},
	}
	for i, m := range messages {
		m.id, m.payload = int64(i), "on"
		w.message(m)
	}
	w.session("$tenant/acme/lamp").session("lamp").queued(0, 2, 4, 6)
	for _, filter := range []string{"$SYS/#", "$find/lamps", "a#"} {
		w.subscription("lamp", message.Subscription{Filter: filter})
	}
	w.subscription("nobody", message.Subscription{Filter: "a"})
	for i := range messages {
		w.retained(int64(i))
	}
	im := mustImport(t, w.options(t))
	st.Equal(t, "the values", im.values(), []string{"$foo/kept on", "x/x/x/x/x/x/x/x/x/x/ on"})
	st.Equal(t, "the queue", len(im.entries(im.session("lamp").ID)), 1)
	st.Equal(t, "the subscriptions", im.session("lamp").Subscriptions, []message.Subscription{{Filter: "$SYS/#"}})
	want := []string{
		`Sessions that are left out because their client ID is reserved for tenants here: 1 ("$tenant/acme/lamp").`,
		`Subscriptions that are left out because the topic is reserved here: 1 ("$find/lamps").`,
		`Subscriptions that are left out because the filter is not valid here: 1 ("a#").`,
		string(noSession) + `: 1 ("nobody").`,
		string(beyondLimits) + `: 1 ("x/x/x/x/x/x/x/x/x/x/").`,
		`Retained values that are left out because the topic is reserved here: 2 ("$ctrl/a", "$tenant/acme/a").`,
		`Retained values that are left out because they are Mosquitto's own $SYS values: 1 ("$SYS/broker/uptime").`,
		`Retained values that are left out because the topic holds a wildcard or a control character: 1 ("bell\a").`,
		`Retained values that are left out because they have expired: 1 ("stale").`,
		`Retained values that are left out because they have properties that MQTT does not allow: 1 ("format").`,
		`Retained values that are left out because their Response Topic is reserved here: 1 ("ask").`,
		`Queued messages that are left out because the topic is reserved here: 1 ("$ctrl/a").`,
		`Queued messages that are left out because they are Mosquitto's own $SYS values: 1 ("$SYS/broker/uptime").`,
		`Queued messages that are left out because they have expired: 1 ("stale").`,
	}
	st.Equal(t, "the notes", slices.Sorted(slices.Values(im.Notes)), slices.Sorted(slices.Values(want)))
}

func TestASessionLastsAsLongAsItWouldHave(t *testing.T) {
	t.Parallel()
	inAnHour := time.Now().Add(time.Hour).Unix()
	w := newWriter(layout{}).message(testMessage{id: 1, topic: "a"}).
		record(clientRecord{id: "expired", expiry: 60, expiresAt: anHourAgo}).queued(1).
		record(clientRecord{id: "ends with its connection"}).
		record(clientRecord{id: "was connected", expiry: 60}).
		record(clientRecord{id: "by the broker's limit", expiry: math.MaxUint32, expiresAt: inAnHour})
	o := w.options(t)
	o.Limits.SessionExpiry = 24 * time.Hour
	im := mustImport(t, o)
	st.Equal(t, "the sessions", len(im.Snapshot.Sessions), 2)
	st.Equal(t, "the clock waits for the broker", im.session("was connected").DisconnectedAt.IsZero(), true)
	st.Equal(t, "the end", im.session("by the broker's limit").DisconnectedAt.Add(24*time.Hour).Unix(), inAnHour)
	st.Equal(t, "the notes", im.Notes[:2], []string{
		`Sessions that are left out because they have expired: 2 ("expired", "ends with its connection").`,
		string(queuedInLeftOut) + `: 1 ("expired").`,
	})
}

func TestItSaysIfMosquittoSeemsToBeRunning(t *testing.T) {
	t.Parallel()
	if notes := mustImport(t, newWriter(layout{savedWhenRunning: true}).options(t)).Notes; len(notes) != 1 || !strings.Contains(notes[0], "still running") {
		t.Errorf("the notes on an autosave are %q", notes)
	}
	if _, err := os.Stat("/proc/net/tcp"); err != nil {
		t.Skip("ports are looked up in /proc")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)
	defer listener.Close()
	o := newWriter(layout{}).options(t)
	o.Listeners = []Listener{{Port: uint16(listener.Addr().(*net.TCPAddr).Port)}}
	if notes := mustImport(t, o).Notes; len(notes) != 1 || !strings.Contains(notes[0], "is in use") {
		t.Errorf("the notes on a port in use are %q", notes)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample(layout{}).data)
	f.Add(sample(layout{version: 5, bigEndian: true}).data)
	f.Add(unfinishedPublish().data)
	f.Fuzz(func(t *testing.T, data []byte) {
		db, scanErr := scan(bytes.NewReader(data), int64(len(data)), func(int64) error { return nil })
		report, err := dryRunOf(t.Context(), data)
		if (scanErr == nil) != (err == nil) {
			t.Fatalf("checking gives %v, and importing %v", scanErr, err)
		}
		if err == nil && (report.Retained > len(db.messages) || report.Sessions > len(db.clients)) {
			t.Fatalf("%+v is more than the database holds", report)
		}
	})
}
