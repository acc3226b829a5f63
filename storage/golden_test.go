package storage_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func number(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

func unhex(text string) string {
	data, err := hex.DecodeString(text)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// formatOne is a store as it lies on users' disks. Never edit it: a new format gets a
// store of its own here, and this one must still load.
var formatOne = map[string]string{
	"f":             "1",
	"n":             "\x05",
	"r" + number(4): `{"kind":"bind","owner":"client","client":"pump","user":"ann","from":"$me/t","to":["x"]}`,
	"r" + number(5): `{"kind":"subscribe","owner":"operator","client":"*","topic":"y","as":"z"}`,

	"o" + unhex("557366dc447b51d07e76ab153c1f7a6d5d9901bfb55a8bf627dd36265091cfe5"): `{"client":"pump","user":"ann","at":"2026-03-04T05:06:07Z"}`,

	"s" + number(7): `{"client":"pump","user":"ann","expiry":60,"left":"2026-03-04T05:06:07Z","interrupted":true,` +
		`"will":{"topic":"w","payload":"Ynll","properties":"AQE=","qos":1,"retain":true,"delay":2,"expiry":3}}`,
	"s" + number(7) + "f" + unhex("eb91db1f74551a164c26d33e8d40c3ae38a249f33820a4edbb6129651791f7fa"): `{"filter":"a/#","group":"g","id":9,"qos":2,` +
		`"no_local":true,"retain_as_published":true,"retain_handling":1}`,
	"s" + number(7) + "i\x01\x02": "",

	// The first chunk starts at 3, the size is 29, the next is 5; entry 3 is released under packet ID 6.
	"q" + number(7): "\x03\x1d\x05" + "\x02\x0d",
	"c" + number(7) + number(3): "\x02" +
		"\x05\x01a\x01\x01s\x02\x09\xac\x02" + "\x00" + "\x05\xe8\x07\x02\x01\x01\x02hi" +
		"\x02\x01b\x00\x00\x00" + "\x02\x00",
	"b" + number(2): "\x03\x00\x00\x04both",
	"k" + number(2): "\x02\x08",
	"t":             "\x02\x08",

	"v" + unhex("11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437"): "\x03new\x03old\x0b" + "\x02\x00",
	"v" + unhex("5b3975651c3cab92d044c096dc30a1c2d9525497457472de48c51ecb363d1f4a"): "\x03own\x00\x0c" + "\x00" + "\x01\x00\x00\x01!",

	// A large value counts only with its live key.
	"s" + number(7) + "i\x00\x03":  strings.Repeat("-", 70_000),
	"s" + number(7) + "i\x00\x04":  strings.Repeat("-", 70_000),
	"ws" + number(7) + "i\x00\x04": "",

	// A redo record: it puts one key and deletes another.
	"x" + number(0):               "\x0cs" + number(7) + "i\x00\x01\x00\x00",
	"x" + number(1):               "\x0cs" + number(7) + "i\x00\x02\x01\x00",
	"s" + number(7) + "i\x00\x02": "",
}

func asRaw(records map[string]string) storage.Raw {
	raw := storage.Raw{}
	for key, value := range records {
		raw[key] = []byte(value)
	}
	return raw
}

func TestFormatOne(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	st.Must(t, f.store.Plant(asRaw(formatOne)))
	r.Reopen()
	expectFormatOne(t, r, f)
}

func TestFormatOneBackup(t *testing.T) {
	t.Parallel()
	r, f := restore(t, backupOf(1, formatOne))
	expectFormatOne(t, r, f)
}

// backupOf is the backup that a vtmq of an earlier format wrote of these records.
func backupOf(format byte, records map[string]string) *bytes.Reader {
	backup := append([]byte("vtmq backup\n"), format)
	for _, key := range slices.Sorted(maps.Keys(records)) {
		// A backup leaves out a large value that has no live key.
		if _, live := records["w"+key]; live || len(records[key]) < 70_000 {
			for _, text := range []string{key, records[key]} {
				backup = append(binary.AppendUvarint(backup, uint64(len(text))), text...)
			}
		}
	}
	backup = append(backup, 0)
	sum := sha256.Sum256(backup)
	return bytes.NewReader(append(backup, sum[:]...))
}

func expectFormatOne(t *testing.T, r *st.Fixture, f *folder) {
	st.Must(t, r.Wait(f.store.Barrier()))
	st.Equal(t, "the new mark", f.dump(t, "f"), storage.Raw{"f": []byte("3")})
	client, at := virtualtopic.Client{ID: "pump", User: "ann"}, time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	sub := message.Subscription{Filter: "a/#", Group: "g", ID: 9, QoS: 2, NoLocal: true, RetainAsPublished: true, RetainHandling: 1}
	shared := storage.NewBody(&message.Message{Payload: []byte("both"), QoS: 1, Retain: true})
	st.Equal(t, "number of rules", r.Snapshot.Rules.Len(), 2)
	st.Equal(t, "rule 4", r.Snapshot.Rules.Rule("r4").Spec, virtualtopic.Spec{
		Kind: virtualtopic.Bind, Owner: virtualtopic.ByClient, Client: "pump", User: "ann", From: "$me/t", To: []string{"x"}, Lineage: 4,
	})
	st.Equal(t, "rule 5", r.Snapshot.Rules.Rule("r5").Spec, virtualtopic.Spec{
		Kind: virtualtopic.Subscribe, Owner: virtualtopic.ByOperator, Client: "*", Topic: "y", As: "z", Lineage: 5,
	})
	st.Equal(t, "seen", r.Snapshot.LastSeen, []storage.LastSeen{{Client: client, At: at}})
	st.Equal(t, "sessions", r.Snapshot.Sessions, []*storage.StoredSession{{
		Session: storage.Session{
			ID: 7, Client: client, Expiry: 60, DisconnectedAt: at, Interrupted: true,
			Will: &message.Will{Topic: "w", Payload: []byte("bye"), Properties: []byte{1, 1}, QoS: 1, Retain: true, Delay: 2, Expiry: new(uint32(3))},
		},
		Subscriptions: []message.Subscription{sub},
		Received:      []uint16{1, 4, 258},
		Progress:      storage.Progress{Next: 5, Inflight: []storage.Inflight{{Seq: 3, PacketID: 6, Released: true}}},
	}})
	st.ExpectRetained(t, r.Values(),
		&storage.RetainedValue{Name: "new", PublishedAs: "old", Stamp: 11, Body: shared},
		&storage.RetainedValue{Name: "own", PublishedAs: "own", Stamp: 12, Body: storage.NewBody(&message.Message{Payload: []byte("!"), Retain: true})},
	)
	c := r.Consumer(7)
	c.Expect(3,
		storage.Entry{
			Envelope: message.Envelope{Name: "a", SubscriptionIDs: []uint32{9, 300}, Via: message.Via{Source: "s", Lent: true}, QoS: 2, Retain: true},
			Body:     storage.NewBody(&message.Message{Payload: []byte("hi"), Properties: []byte{1, 1}, Expires: 1000, QoS: 2, Retain: true}),
		},
		storage.Entry{Envelope: message.Envelope{Name: "b", QoS: 1}, Body: shared},
	)

	// Deleting finds each record only if its key is still made in the same way.
	r.DeleteLastSeen(client)
	r.DeleteSubscription(7, sub)
	r.DeleteReceived(7, 1)
	r.DeleteReceived(7, 4)
	r.DeleteReceived(7, 258)
	r.DeleteSession(7)
	r.DeleteRetained("new")
	r.DeleteRetained("own")
	c.Drop()
	r.AwaitEmpty()
	left, err := f.store.Dump("o", "s", "q")
	st.Must(t, err)
	st.Equal(t, "records left", left, storage.Raw{})
}

// formatOneMeaning holds the records of routing by meaning. Like formatOne, never edit it.
var formatOneMeaning = storage.Raw{
	"g" + unhex("9f3067fda7e4e4f658fc4e36a784df0beff610daffa960b5760f733de98b11fb"): []byte(`{"topic":"auto/a","former":["b"],` +
		`"description":{"text":"t","examples":["e"],"open":false},"seed":"s","samples":["w"],"seen":"2026-03-04T05:06:07Z"}`),

	// One entry of 13 bytes, held until 1000.
	"h" + number(7):             []byte(`{"topic":"auto/a","next":1,"until":1000}`),
	"q" + number(7):             []byte("\x01\x0d\x01"),
	"c" + number(7) + number(1): []byte("\x01" + "\x00\x00\xd0\x0f\x00\x00" + "\x00" + "\x02\x00\x00\x01!"),
}

func TestFormatOneMeaning(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	st.Must(t, f.store.Plant(formatOneMeaning))
	r.Reopen()

	st.Equal(t, "topics", r.Snapshot.Topics, []storage.KnownTopic{{
		Topic: "auto/a", Former: []string{"b"}, Seed: "s", Samples: []string{"w"}, Seen: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		Description: &storage.Description{Text: "t", Examples: []string{"e"}, Open: new(false)},
	}})
	st.Equal(t, "held queues", r.Snapshot.Held, []storage.HeldQueue{{ID: 7, Topic: "auto/a", Next: 1, Until: 1000}})
	c := r.Consumer(7)
	c.Expect(1, storage.Entry{HeldUntil: 1000, Body: storage.NewBody(&message.Message{Payload: []byte("!"), QoS: 1})})

	r.DeleteTopic("auto/a")
	r.DeleteHeld(7)
	c.Drop()
	r.AwaitEmpty()
	left, err := f.store.Dump("g", "h", "q")
	st.Must(t, err)
	st.Equal(t, "records left", left, storage.Raw{})
}

// formatTwo holds what format 2 adds. Like formatOne, never edit it.
var formatTwo = map[string]string{
	"f": "2",
	"i": "BROKERSOWN",
	"n": "\x06",

	"r" + number(4): `{"kind":"split","owner":"operator","topic":"t/#","weights":{"a":0.5,"b":0},"sticky":"topic","line":2,"draining":true}`,
	"r" + number(5): `{"kind":"push","owner":"config","topic":"t","name":"n","when":"retain","priority":-1,"max_load":2,"parent":"p",` +
		`"url":"https://hooks.example/a","secret":"s","line":5}`,
	"r" + number(6): `{"kind":"proxy","owner":"operator","from":"a","to":["b"],"remote":"cloud","line":6}`,
	"m" + number(2): `{"messages":1,"failures":2,"delivered":3,"dropped":4,"carried":true}`,

	"s" + number(7): `{"client":"pump","user":"ann","expiry":60}`,
	"s" + number(7) + "f" + unhex("eb91db1f74551a164c26d33e8d40c3ae38a249f33820a4edbb6129651791f7fa"): `{"filter":"a/#","group":"g",` +
		`"name":"n","when":"retain","priority":-1,"max_load":2,"parent":"p"}`,

	"l" + number(8): `{"session":7,"priority":3,"misfit":4,"max_load":5,"limiter":"r5","group":"g","filter":"a/#"}`,
	"l" + number(9): `{"line":5,"aside":true}`,

	// The size is 39 and the next is 2; entry 1 is at QoS 2 under packet ID 6.
	"q" + number(8): "\x01\x27\x02" + "\x01\x8c\x80\x08",
	// The first entry has a stamp and an origin, and the second is set aside.
	"c" + number(8) + number(1): "\x02" +
		"\x1c\x01a\x00\x00\x00" + "\xe8\x07" + "\x01t\x04pump\x03ann" + "\x00" + "\x04\x00\x00\x00" +
		"\x20\x00\x00\x00\x00" + "\x09\x02no" + "\x00" + "\x00\x00\x00\x00",

	"v" + unhex("5b3975651c3cab92d044c096dc30a1c2d9525497457472de48c51ecb363d1f4a"): "\x03own\x00\x0c" + "\x00" + "\x01\x00\x00\x01!" + "\x04pump\x03ann",
}

func TestFormatTwo(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	r.Commit() // or its own identity could overwrite the planted one
	st.Must(t, f.store.Plant(asRaw(formatTwo)))
	r.Reopen()
	expectFormatTwo(t, r, f)
}

func TestFormatTwoBackup(t *testing.T) {
	t.Parallel()
	r, f := restore(t, backupOf(2, formatTwo))
	expectFormatTwo(t, r, f)
}

func expectFormatTwo(t *testing.T, r *st.Fixture, f *folder) {
	st.Must(t, r.Wait(f.store.Barrier()))
	st.Equal(t, "the new mark", f.dump(t, "f"), storage.Raw{"f": []byte("3")})
	client := virtualtopic.Client{ID: "pump", User: "ann"}
	settings := message.Settings{Name: "n", When: "retain", Priority: -1, MaxLoad: 2, Parent: "p"}
	var specs []virtualtopic.Spec
	for _, rule := range r.Snapshot.Rules.Rules() {
		specs = append(specs, rule.Spec)
	}
	st.Equal(t, "rules", specs, []virtualtopic.Spec{
		{
			Kind: virtualtopic.Split, Owner: virtualtopic.ByOperator, Topic: "t/#", Weights: map[string]float64{"a": 0.5, "b": 0},
			Sticky: virtualtopic.ByTopic, Lineage: 2, Draining: true,
		},
		{Kind: virtualtopic.Push, Owner: virtualtopic.ByConfig, Topic: "t", Settings: settings, URL: "https://hooks.example/a", Secret: "s", Lineage: 5},
		{Kind: virtualtopic.Proxy, Owner: virtualtopic.ByOperator, From: "a", To: []string{"b"}, Remote: "cloud", Lineage: 6},
	})
	st.Equal(t, "identity", r.Snapshot.Identity, "BROKERSOWN")
	st.Equal(t, "rule counts", r.Snapshot.RuleCounts, []storage.RuleCounts{{Lineage: 2, Messages: 1, Failures: 2, Delivered: 3, Dropped: 4, RetainedQueued: true}})
	st.Equal(t, "subscriptions", r.Snapshot.Sessions[0].Subscriptions, []message.Subscription{{Filter: "a/#", Group: "g", Settings: settings}})
	st.Equal(t, "subqueues", r.Snapshot.Subqueues, []storage.StoredSubqueue{
		{
			Subqueue: storage.Subqueue{
				ID: 8, Session: 7, Rank: message.Rank{Priority: 3, PhraseDistance: 4, MaxLoad: 5, LimitKey: "r5"}, Owner: storage.Owner{Group: "g", Filter: "a/#"},
			},
			Progress: storage.Progress{Next: 2, Inflight: []storage.Inflight{{Seq: 1, PacketID: 6, ExactlyOnce: true}}},
		},
		{Subqueue: storage.Subqueue{ID: 9, Owner: storage.Owner{Lineage: 5}, Aside: true}, Progress: storage.Progress{Next: 1}},
	})
	st.ExpectRetained(t, r.Values(), &storage.RetainedValue{
		Name: "own", PublishedAs: "own", Stamp: 12, Publisher: client, Body: storage.NewBody(&message.Message{Payload: []byte("!"), Retain: true}),
	})
	c := r.Consumer(8)
	c.Expect(1,
		storage.Entry{
			Envelope: message.Envelope{Name: "a", QoS: 2}, Stamp: 1000, Origin: &storage.Origin{Topic: "t", Client: client},
			Body: storage.NewBody(&message.Message{QoS: 2}),
		},
		storage.Entry{Aside: &storage.Aside{At: 9, Cause: "no"}, Body: storage.NewBody(&message.Message{})},
	)

	r.DeleteSubqueue(8)
	r.DeleteSubqueue(9)
	r.DeleteRuleCounts(2)
	r.DeleteRetained("own")
	c.Drop()
	r.AwaitEmpty()
	left, err := f.store.Dump("l", "m", "q")
	st.Must(t, err)
	st.Equal(t, "records left", left, storage.Raw{})
}
