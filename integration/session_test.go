package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// park leaves a persistent session with one filter, and returns the login that resumes it.
func park(b *h.Broker, v h.Version, id string, options byte, filter string) h.Login {
	login := h.Login{Version: v, ID: id, Resume: true}
	b.Connect(login).Subscribe(options, filter).Disconnect()
	return login
}

func TestPersistentSessionQueuesWhileOffline(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	pub := b.Connect(h.Login{})
	for _, v := range h.Versions {
		login := park(b, v, "sub"+v.String(), 2, "t")
		for qos, payload := range []string{"zero", "one", "two"} {
			pub.MustPublish(h.Message{Topic: "t", Payload: payload, QoS: byte(qos)})
		}
		sub := b.Connect(login)
		h.Equal(t, "session present in "+v.String(), sub.Connack.SessionPresent, v != h.V31)
		sub.Want("t one", "t two")
		sub.Disconnect()

		pub.Pub("t", "discarded by the clean start")
		login.Resume = false
		sub = b.Connect(login)
		h.Equal(t, "session present after a clean start", sub.Connack.SessionPresent, false)
		pub.Pub("t", "no filter is left")
		sub.Want()
	}
}

func TestCleanSessionEndsWithItsConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	pub := b.Connect(h.Login{})
	for _, v := range h.Versions {
		login := h.Login{Version: v, ID: "sub" + v.String()}
		b.Connect(login).Subscribe(1, "t").Disconnect()
		h.Equal(t, "PUBACK", pub.Publish(h.Message{Topic: "t", QoS: 1}).Code, 0x10)
		login.Resume = true
		sub := b.Connect(login)
		h.Equal(t, "session present", sub.Connack.SessionPresent, false)
		sub.Want()
	}
}

func TestEachDirectionHasItsOwnPacketIDs(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{Version: h.V311, ID: "c", Resume: true}
	c := b.Connect(login).Subscribe(1, "in")
	b.Connect(h.Login{}).Pub("in", "unacknowledged")
	id := c.Expect(h.PUBLISH).ID
	c.Send(h.Message{Topic: "out", QoS: 1}.Encode(h.V311, id))
	h.Equal(t, "PUBACK ID", c.Expect(h.PUBACK).ID, id)
	c.Send(h.Frame(h.SUBSCRIBE, 2, h.Uint16(id), h.Text("more"), []byte{1}))
	h.EqualSlices(t, "SUBACK", c.Expect(h.SUBACK).Codes, []byte{1})
	c.Disconnect()
	b.Connect(login).Want("in unacknowledged")
}

func TestTakeoverClosesTheOldConnectionAndKeepsTheSession(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(1, "will")
	for v, code := range map[h.Version]byte{h.V311: 0, h.V5: 0x8E} {
		old := b.Connect(h.Login{Version: v, ID: "d" + v.String(), Resume: true, Will: willOn("will")}).Subscribe(1, "t")
		watcher.Pub("t", "before")
		old.Expect(h.PUBLISH)
		next := b.Connect(h.Login{Version: v, ID: "d" + v.String(), Resume: true})
		h.Equal(t, "DISCONNECT code", old.WaitClosed().Code, code)
		h.Equal(t, "will", watcher.Receive().Line(), "will gone")
		watcher.Pub("t", "after")
		next.Want("t before", "t after")
	}
}

func TestSessionExpiry(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	open := func(id string, expiry int) *h.Client {
		return b.Connect(h.Login{ID: id, Props: h.Props{h.SessionExpiry.Int(expiry)}}).Subscribe(1, "t")
	}
	leaveWith := func(c *h.Client, expiry int) {
		c.Send(h.Frame(h.DISCONNECT, 0, []byte{0}, h.Props{h.SessionExpiry.Int(expiry)}.Encode(h.V5)))
		c.WaitClosed()
	}
	connected := open("connected", 1)
	open("short", 1).Disconnect()
	open("long", 3600).Disconnect()
	leaveWith(open("extended", 1), 3600)
	leaveWith(open("cut", 3600), 0)
	connected.Pub("t", "early")
	b.Elapse(2)
	connected.Pub("t", "late")
	connected.Want("t early", "t late")

	for id, want := range map[string][]string{"short": nil, "cut": nil, "long": {"t early", "t late"}, "extended": {"t early", "t late"}} {
		c := b.Connect(h.Login{ID: id, Resume: true})
		h.Equal(t, "session present for "+id, c.Connack.SessionPresent, want != nil)
		c.Want(want...)
	}
}

func TestMessageExpiry(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := park(b, h.V5, "sub", 1, "#")
	pub := b.Connect(h.Login{})
	pub.MustPublish(h.Message{Topic: "short", Payload: "v", QoS: 1, Retain: true, Props: h.Props{h.MessageExpiry.Int(1)}})
	pub.MustPublish(h.Message{Topic: "long", Payload: "v", QoS: 1, Retain: true, Props: h.Props{h.MessageExpiry.Int(3600)}})
	pub.Retain("never", "v")
	b.Elapse(2)
	for _, c := range []*h.Client{b.Connect(login), b.Connect(h.Login{}).Subscribe(1, "#")} {
		left := map[string]int{}
		for _, p := range c.Drain() {
			left[p.Topic] = p.Props.Number(h.MessageExpiry)
		}
		if len(left) != 2 || left["never"] != -1 || left["long"] >= 3600 || left["long"] < 3000 {
			t.Errorf("seconds left: %v; want long counted down, never with no expiry, and short gone", left)
		}
	}
	pub.WaitStat("drops/expired", func(n int) bool { return n >= 1 })
}

func TestEmptyClientIDIsAssigned(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	first, second := b.Connect(h.Login{Resume: true}).Subscribe(1, "t"), b.Connect(h.Login{})
	id := first.Connack.Props.Text(h.AssignedClientID)
	if other := second.Connack.Props.Text(h.AssignedClientID); !strings.HasPrefix(id, "auto-") || id == other {
		t.Fatalf("the assigned IDs are %q and %q", id, other)
	}
	first.Disconnect()
	second.Pub("t", "queued")
	b.Connect(h.Login{ID: id, Resume: true}).Want("t queued")

	older := b.Connect(h.Login{Version: h.V311})
	b.Connect(h.Login{Version: h.V311})
	older.Ping()
}

func TestConnectRefusals(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, test := range []struct {
		name  string
		login h.Login
		code  byte
	}{
		{"an unknown level", h.Login{Version: 9, ID: "c"}, 1},
		{"a persistent 3.1.1 session with no ID", h.Login{Version: h.V311, Resume: true}, 2},
		{"enhanced authentication", h.Login{Props: h.Props{h.AuthMethod.Str("SCRAM-SHA-1")}}, 0x8C},
		{"a will on a wildcard", h.Login{Will: willOn("a/#")}, 0x90},
	} {
		c := b.Dial()
		h.Equal(t, test.name, c.Connect(test.login).Code, test.code)
		c.WaitClosed()
	}
	b.WaitLogCount(4, "connection refused", "cause=")
}
