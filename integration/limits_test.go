package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func startLimited(t *testing.T, limits string) *h.Broker {
	t.Helper()
	return h.Start(t, h.Options{HTTP: true, Listen: h.WithWebSocket, Config: "limits: {" + limits + "}"})
}

func TestLimitOnPacketSize(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_packet_size: 1000")
	ofSize := func(v h.Version, size int) []byte {
		m := h.Message{Topic: "t", QoS: 1, Payload: strings.Repeat("x", size)}
		m.Payload = m.Payload[len(m.Encode(v, 1))-size:]
		return m.Encode(v, 1)
	}
	sub := b.Connect(h.Login{}).Subscribe(1, "t")
	if got := sub.Connack.Props.Number(h.MaximumPacketSize); got != 1000 {
		t.Errorf("the CONNACK announces %d", got)
	}
	for v, code := range map[h.Version]byte{h.V311: 0, h.V5: rcTooLarge} {
		c := b.Connect(h.Login{Version: v, ID: "big"})
		c.Send(ofSize(v, 1000))
		c.Expect(h.PUBACK)
		c.Send(ofSize(v, 1001))
		wantReason(t, "the DISCONNECT", c.WaitClosed(), code)
	}
	if got := sub.Drain(); len(got) != 2 {
		t.Errorf("got %v, want only the two that fit", got)
	}
	b.WaitLog("client=big", "max_packet_size")
}

func TestLimitsOnTopics(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_topic_length: 30, max_topic_depth: 3")
	c := b.Connect(h.Login{}).Subscribe(1, "#")
	old := b.Connect(h.Login{Version: h.V311, ID: "old"})
	for _, topic := range []string{strings.Repeat("x", 31), "a/b/c/d"} {
		wantPuback(t, c, topic, rcTopicInvalid)
		wantSuback(t, c, topic, rcFilterInvalid)
		wantConnack(t, b, h.Login{Will: &h.Message{Topic: topic}}, rcTopicInvalid)
		old.Pub(topic, "acknowledged and dropped")
	}
	for _, topic := range []string{strings.Repeat("x", 30), "a/b/c"} {
		c.Subscribe(1, topic).Pub(topic, "1")
		c.Want(topic + " 1")
	}
	waitMetric(t, b, `vtmq_drops_total{reason="refused"}`, 4)
}

func TestLimitOnSubscriptions(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_subscriptions: 2")
	c := b.Connect(h.Login{})
	if ack := c.TrySubscribe(1, nil, "a", "b", "c", "a"); string(ack.Codes) != "\x01\x01\x97\x01" {
		t.Errorf("got the codes %#x, want only the third filter refused", ack.Codes)
	}
	wantSuback(t, b.Connect(h.Login{}), "c", 1)
	c.Unsubscribe("a")
	wantSuback(t, c, "c", 1)
}

func TestLimitOnOwnRules(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("pattern readwrite #", "limits: {max_own_rules: 2}"))
	alice := b.Connect(asUser("alice", "a"))
	alice.MustControl("bind", `{"to":"a/#"}`)
	id := alice.MustControl("subscribe", `{"topic":"b"}`).ID
	wantCommandRefused(t, alice, "subscribe", `{"topic":"c"}`, "2")

	alice.MustControl("bind", `{"to":"replacement/#"}`)
	b.Connect(asUser("bob", "b")).MustControl("subscribe", `{"topic":"c"}`)
	b.Connect(asUser("admin", "")).MustControl("subscribe", `{"client":"a","topic":"d"}`)
	alice.MustControl("remove", `{"id":"`+id+`"}`)
	alice.MustControl("subscribe", `{"topic":"c"}`)
}

func TestLimitOnConnections(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_connections: 2")
	first := b.Connect(h.Login{})
	second := h.NewClient(t, h.DialWebSocket(t, b.URL("ws"))).MustConnect(h.Login{})
	admitted := func() bool {
		c := b.Dial()
		defer c.Drop()
		err := c.Write(h.Login{}.Encode())
		if err == nil {
			_, err = c.Read(h.CONNACK)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the connection was left open with no answer")
		}
		return err == nil
	}
	if admitted() {
		t.Error("a third connection was admitted")
	}
	b.WaitLog("max_connections")
	second.Ping()
	first.Disconnect()
	h.Eventually(t, "the freed place to be given", admitted)
}

func TestLimitOnTheTimeToConnect(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "connect_timeout: 3s")
	connected := b.Connect(h.Login{})
	silent, partial := b.Dial(), b.Dial()
	partial.Send(h.Login{}.Encode()[:5])
	upgraded := h.NewClient(t, h.DialWebSocket(t, b.URL("ws")))
	for _, c := range []*h.Client{silent, partial, upgraded} {
		c.WaitClosed()
	}
	connected.Ping()
}

func TestLimitOnControlSizeExemptsOperators(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", "limits: {max_control_size: 100}"))
	ofSize := func(size int) string { return "{" + strings.Repeat(" ", size-2) + "}" }
	alice := b.Connect(asUser("alice", ""))
	reply := alice.Control("rules", ofSize(101))
	wantReason(t, "the PUBACK", reply.Ack, rcQuotaExceeded)
	wantParts(t, reply.Error, "max_control_size")
	alice.MustControl("rules", ofSize(100))
	b.Connect(asUser("admin", "")).MustControl("rules", ofSize(101))
}

func TestLimitOnControlRateExemptsOperators(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", "limits: {max_control_rate: 2}"))
	refusedOfBurst := func(c *h.Client) (refused int) {
		const burst = 200
		for range burst {
			c.Send(h.Message{Topic: "$ctrl/rules", QoS: 1}.Encode(h.V5, c.NextID()))
		}
		for range burst {
			if c.Expect(h.PUBACK).Code == rcQuotaExceeded {
				refused++
			}
		}
		return refused
	}
	alice := b.Connect(asUser("alice", ""))
	if refusedOfBurst(alice) == 0 {
		t.Error("a user's burst was accepted whole")
	}
	if n := refusedOfBurst(b.Connect(asUser("admin", ""))); n != 0 {
		t.Errorf("%d of an operator's commands were refused", n)
	}
	b.Connect(asUser("bob", "")).MustControl("rules", "{}")
	h.Eventually(t, "the user's commands to be accepted again", func() bool { return alice.Control("rules", "{}").OK })
}

func TestLimitOnKeepalive(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_keepalive: 1s")
	const identifierRejected, notSent = 2, -1
	for asked, want := range map[uint16]struct {
		told    int
		oldCode byte
	}{0: {1, identifierRejected}, 1: {notSent, 0}, 600: {1, identifierRejected}} {
		wantConnack(t, b, h.Login{Version: h.V311, ID: "old", Keepalive: asked}, want.oldCode)
		if got := b.Connect(h.Login{Keepalive: asked}).Connack.Props.Number(h.ServerKeepalive); got != want.told {
			t.Errorf("asked for %d: the Server Keep Alive is %d, want %d", asked, got, want.told)
		}
	}
	const keepaliveTimeout = 0x8D
	wantReason(t, "an idle client's DISCONNECT", b.Connect(h.Login{Keepalive: 600}).WaitClosed(), keepaliveTimeout)
}

func TestLimitOnAQueue(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_queue: 3")
	away := h.Login{ID: "away", Resume: true}
	b.Connect(away).Subscribe(1, "t").Disconnect()
	live := b.Connect(h.Login{}).Subscribe(1, "t")
	for i := range 5 {
		live.Pub("t", fmt.Sprint(i))
		live.Want(fmt.Sprint("t ", i))
	}
	waitMetric(t, b, `vtmq_drops_total{reason="queue_full"}`, 2)
	back := b.Connect(away)
	if got := fmt.Sprint(h.Lines(back.ReceiveN(3))); got != "[t 0 t 1 t 2]" {
		t.Errorf("got %s, want the oldest three", got)
	}
	back.Want()
}

func TestLimitOnSessionExpiry(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "session_expiry: 1s")
	online := b.Connect(h.Login{ID: "online", Resume: true})
	if got := online.Connack.Props.Number(h.SessionExpiry); got != 1 {
		t.Errorf("the CONNACK announces a Session Expiry of %d", got)
	}
	logins := []h.Login{{ID: "new", Resume: true}, {Version: h.V311, ID: "old", Resume: true}}
	for _, login := range logins {
		b.Connect(login).Disconnect()
	}
	waitMetric(t, b, "vtmq_sessions", 1)
	for _, login := range logins {
		if b.Connect(login).Connack.SessionPresent {
			t.Errorf("the session of %s outlasted the limit", login.ID)
		}
	}
	online.Ping()
}
