package persistence

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestQueuesKeepTheirOrderAndShareTheirMessages(t *testing.T) {
	t.Parallel()
	const sessions, messages, size = 200, 40, 20_000
	random, w := rand.New(rand.NewPCG(1, 2)), newWriter(layout{})
	var common []int64
	for id := range int64(messages) {
		w.message(testMessage{id: id, topic: fmt.Sprint(id), payload: strings.Repeat("x", size)})
		common = append(common, id)
	}
	queues := make([][]int64, sessions)
	for i := range queues {
		// Retained values and overlapping subscriptions put older messages behind newer ones, and some twice.
		if queues[i] = slices.Clone(common); i%10 == 0 {
			queues[i] = slices.Insert(queues[i], random.IntN(messages), random.Int64N(messages))
		}
		w.session(strconv.Itoa(i)).delivery(testDelivery{id: 0, packetID: 5, qos: 1, state: stateAwaitPuback}).queued(queues[i]...)
	}
	im := mustImport(t, w.options(t))
	for i, want := range queues {
		s := im.session(strconv.Itoa(i))
		st.Equal(t, "in flight", s.Progress, storage.Progress{Next: 2, Inflight: []storage.Inflight{{Seq: 1, PacketID: 5}}})
		var got []int64
		for _, entry := range im.entries(s.ID)[1:] {
			id, err := strconv.ParseInt(entry.Name, 10, 64)
			st.Must(t, err)
			got = append(got, id)
		}
		st.Equal(t, "the queue", got, want)
	}
	if stored := im.store.Size(); stored > 10*messages*size {
		t.Errorf("the store holds %d bytes, and a copy for each session would be %d", stored, sessions*messages*size)
	}
}

func TestExchangesThatWereOpenGoOn(t *testing.T) {
	t.Parallel()
	w := newWriter(layout{}).
		message(testMessage{id: 1, topic: "a", payload: "good"}).
		message(testMessage{id: 2, topic: "a", payload: "expired", expiresAt: anHourAgo}).
		message(testMessage{id: 3, topic: "$me", payload: "reserved"}).
		message(testMessage{id: 4, topic: "a", payload: "under a packet ID in use"}).
		session("lamp")
	for _, d := range []testDelivery{
		{id: 1, packetID: 1, qos: 2, state: stateResendPubrel},
		{id: 1, packetID: 2, qos: 2, state: stateAwaitPubcomp},
		{id: 4, packetID: 2, qos: 2, state: stateAwaitPubrec},
		{id: 1, packetID: 3, qos: 2, state: statePublishQoS2},
		{id: 2, packetID: 4, qos: 1, state: stateAwaitPuback},
		{id: 2, packetID: 5, qos: 2, state: stateAwaitPubrec},
		{id: 3, packetID: 6, qos: 2, state: stateAwaitPubrec},
	} {
		w.delivery(d)
	}
	im := mustImport(t, w.options(t))
	s := im.session("lamp")
	st.Equal(t, "in flight", s.Progress, storage.Progress{Next: 6, Inflight: []storage.Inflight{
		{Seq: 1, PacketID: 1, ExactlyOnce: true, Released: true},
		{Seq: 2, PacketID: 2, ExactlyOnce: true, Released: true},
		{Seq: 3, PacketID: 3, ExactlyOnce: true},
		{Seq: 4, PacketID: 5, ExactlyOnce: true},
		{Seq: 5, PacketID: 6, ExactlyOnce: true, Released: true},
	}})
	st.Equal(t, "the queue", im.payloads(s.ID), []string{"good", "good", "good", "expired", "reserved", "under a packet ID in use"})
}

func unfinishedPublish() *writer {
	return newWriter(layout{}).
		message(testMessage{id: 1, topic: "a/b", payload: "old", retain: true}).
		message(testMessage{id: 2, topic: "a/c", payload: "cleared", retain: true}).
		message(testMessage{id: 3, topic: "a/b", payload: "new", retain: true}).
		message(testMessage{id: 4, topic: "a/c", retain: true}).
		session("pump").
		delivery(testDelivery{id: 3, packetID: 7, qos: 2, state: stateAwaitPubrel}).
		delivery(testDelivery{id: 4, packetID: 8, qos: 2, state: stateAwaitPubrel}).
		session("lamp").queued(1).
		subscription("pump", message.Subscription{Filter: "#", QoS: 2, NoLocal: true}).
		subscription("lamp", message.Subscription{Filter: "a/b", QoS: 1, ID: 1, RetainAsPublished: true}).
		subscription("lamp", message.Subscription{Filter: "+/b", ID: 2}).
		retained(1).retained(2)
}

func TestAPublishThatAwaitsItsPubrelIsPassedOnOnce(t *testing.T) {
	t.Parallel()
	im := mustImport(t, unfinishedPublish().options(t))
	st.Equal(t, "the report", im.Report, Report{Version: 6, Retained: 1, Sessions: 2, Subscriptions: 3, Queued: 2, Inflight: 2})
	st.Equal(t, "the values", im.values(), []string{"a/b new"})
	st.Equal(t, "the packet IDs", im.session("pump").Received, []uint16{7, 8})
	st.Equal(t, "the publisher's queue", len(im.entries(im.session("pump").ID)), 0)
	last := im.entries(im.session("lamp").ID)[1]
	slices.Sort(last.SubscriptionIDs)
	st.Equal(t, "the delivery", last.Envelope, message.Envelope{Name: "a/b", QoS: 1, Retain: true, SubscriptionIDs: []uint32{1, 2}})
	st.Equal(t, "its payload", string(last.Body.Payload), "new")
}
