package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// An offlineBacklog is the queue of an offline session, with a count of what was acknowledged for it.
type offlineBacklog struct {
	t       *testing.T
	b       *h.Broker
	padding string

	acknowledged, drained int
}

const backlogTopic = "hoard"

var backlogOwner = h.Login{ID: "hoarder", Resume: true}

func newOfflineBacklog(t *testing.T, b *h.Broker, messageSize int) *offlineBacklog {
	t.Helper()
	b.Connect(backlogOwner).Subscribe(1, backlogTopic).Disconnect()
	return &offlineBacklog{t: t, b: b, padding: strings.Repeat("x", messageSize)}
}

func (q *offlineBacklog) message(n int) h.Message {
	return h.Message{Topic: backlogTopic, Payload: fmt.Sprint(n, " ", q.padding), QoS: 1}
}

// add publishes up to n messages, and reports whether the store took them all.
func (q *offlineBacklog) add(n int) bool {
	q.t.Helper()
	c := q.b.Connect(h.Login{})
	defer c.Drop()
	for range n {
		if ack := c.Publish(q.message(q.acknowledged)); ack.Code != 0 {
			wantReason(q.t, "the refusal", ack, rcQuotaExceeded)
			return false
		}
		q.acknowledged++
	}
	return true
}

func (q *offlineBacklog) fill() {
	q.t.Helper()
	if q.add(1000) {
		q.t.Fatal("the store never refused")
	}
}

// drain requires every acknowledged message, in order, and no other.
func (q *offlineBacklog) drain() {
	q.t.Helper()
	c := q.b.Connect(backlogOwner)
	for ; q.drained < q.acknowledged; q.drained++ {
		if got := c.Receive(); got.Payload != q.message(q.drained).Payload {
			q.t.Fatalf("got %v, want message %d", got, q.drained)
		}
	}
	c.Ping()
	if extra := c.Unread(); len(extra) > 0 {
		q.t.Fatalf("a refused message was delivered: %v", extra[0])
	}
	c.Disconnect()
}

func (q *offlineBacklog) waitForRoom() {
	q.t.Helper()
	h.Eventually(q.t, "the store to accept again", func() bool { return q.add(1) })
}

// wantRefusalsAndService checks what a full store refuses, and what goes on.
func (q *offlineBacklog) wantRefusalsAndService() {
	t, b := q.t, q.b
	t.Helper()
	b.WaitLog("level=WARN", "the store is full", "largest_queues=", "hoarder")
	waitMetric(t, b, "vtmq_store_full", 1)

	c := b.Connect(h.Login{}).Subscribe(1, "live")
	for _, m := range []h.Message{{Topic: backlogTopic, QoS: 1}, {Topic: backlogTopic, QoS: 2}, {Topic: "kept", Payload: "1", QoS: 1, Retain: true}} {
		ack := c.Publish(m)
		wantReason(t, "publish on "+m.Topic, ack, rcQuotaExceeded)
		wantParts(t, ack.Props.Text(h.ReasonString), "full")
	}
	for _, qos := range []byte{1, 2} {
		old := b.Connect(h.Login{Version: h.V311, ID: "old"})
		old.Send(h.Message{Topic: backlogTopic, QoS: qos}.Encode(h.V311, 1))
		if old.WaitClosed(); len(old.Unread()) > 0 {
			t.Errorf("MQTT 3.1.1 got %v for a message that was not stored", old.Unread())
		}
	}

	c.Pub("live", "1")
	c.MustPublish(h.Message{Topic: "live", Payload: "2", Retain: true})
	c.Want("live 1", "live 2")
	b.Connect(h.Login{}).Subscribe(1, "live", "kept").Want()
}

func TestStoreAtMaxSizeWarnsRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: "storage: {max_size: 1MB}"})
	q := newOfflineBacklog(t, b, 50_000)
	if !q.add(17) {
		t.Fatalf("the store refused after %d messages, below max_size", q.acknowledged)
	}
	b.WaitLog("level=WARN", "nearly full", "max_size", "hoarder (1")
	q.fill()
	if q.acknowledged > 21 {
		t.Errorf("the store took %d messages, well past max_size", q.acknowledged)
	}
	waitMetric(t, b, "vtmq_store_full", 1)
	c := b.Connect(h.Login{})
	c.Retain("in the last tenth/1", q.padding)
	c.Retain("in the last tenth/2", q.padding)
	q.wantRefusalsAndService()

	b.Crash()
	if q.add(1) {
		t.Error("the restart made the store forget that it is full")
	}
	b.WaitLog("the store is full", "largest_queues=")
	q.drain()
	q.waitForRoom()
	b.WaitLog("room again")
	q.drain()
}

func TestKickAndRemoveWorkOnAFullStore(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: "storage: {max_size: 200KB}"})
	b.MustCLI("forward", "a", "b")
	q := newOfflineBacklog(t, b, 50_000)
	q.fill()
	b.MustCLI("remove", "r1")
	b.MustCLI("backup", "full.backup")
	b.MustCLI("kick", backlogOwner.ID)
	waitMetric(t, b, "vtmq_store_full", 0)
	waitMetric(t, b, `vtmq_drops_total{reason="session_ended"}`, float64(q.acknowledged))
	b.Connect(h.Login{}).Retain("kept", "1")
}

func TestStoreBelowMinFreeRefusesAllThatTakesSpace(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	b.MustCLI("forward", "a", "b")
	b.Connect(h.Login{ID: "idle", Resume: true}).Disconnect()
	q := newOfflineBacklog(t, b, 100)
	if !q.add(5) {
		t.Fatal("an empty store refused")
	}
	b.WriteFile("config.yaml", "storage: {min_free: 1000000GB}")
	b.Restart()

	q.wantRefusalsAndService()
	wantConnack(t, b, h.Login{ID: "new", Resume: true}, rcQuotaExceeded)
	wantSuback(t, b.Connect(h.Login{ID: "idle", Resume: true}), "new", rcQuotaExceeded)
	wantExit(t, b.CLI("forward", "c", "d"), 1, "min_free")
	apiCall{command: "forward", body: `{"from":"c","to":"d"}`}.want(t, b, http.StatusInsufficientStorage)
	b.MustCLI("remove", "r1")
	b.MustCLI("kick", "idle")
	q.drain()
}
