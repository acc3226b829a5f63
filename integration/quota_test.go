package integration

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

const quotaExceeded = 0x97

// testRateQuota has a publisher on each of two brokers, which may be nodes of one cluster. The tenant acme is there.
// It sets only a least time, which no slow machine can break.
func testRateQuota(t *testing.T, one, other *h.Broker) {
	one.Connect(asUser("admin", "")).MustControl("quota", `{"tenant":"acme","rate":100}`)
	sub := one.Connect(asUser("admin", "")).Subscribe(1, "$tenant/acme/load/+")
	began := time.Now()
	for name, b := range map[string]*h.Broker{"load/a": one, "load/b": other} {
		c := b.Connect(asUser("acme", ""))
		for _, m := range h.Numbered(h.Message{Topic: name}, 0, 150) {
			c.Send(m.Encode(h.V5, 0))
		}
	}
	next := map[string]int{}
	for _, m := range sub.ReceiveN(300) {
		h.Equal(t, "the next on "+m.Topic, m.Number(), next[m.Topic])
		next[m.Topic]++
	}
	if took := time.Since(began); took < 1700*time.Millisecond {
		t.Errorf("300 messages at 100 a second, after a burst of 100, took only %s", took)
	}
}

func TestAClientPastARateIsSlowedAndLosesNothing(t *testing.T) {
	t.Parallel()
	b := h.Start(t, tenantOptions())
	admin := addTenants(b, "acme")
	testRateQuota(t, b, b)

	admin.MustControl("quota", `{"client":"cam-*","bandwidth":"10KB"}`)
	cam, began := b.Connect(asUser("alice", "cam-1")), time.Now()
	cam.Pub("frame", strings.Repeat("x", 20_000))
	b.Connect(asUser("alice", "cam-2")).Pub("frame", "each has a quota of its own")
	if cam.Pub("frame", "next"); time.Since(began) < time.Second {
		t.Errorf("20 KB at 10 KB a second took only %s", time.Since(began))
	}
}

func TestASlowedClientLosesNothingByConnectingAgain(t *testing.T) {
	t.Parallel()
	b := h.Start(t, tenantOptions())
	addTenants(b, "acme").MustControl("quota", `{"tenant":"acme","rate":10}`)
	sub, c := b.Connect(asUser("acme", "")).Subscribe(1, "load"), b.Connect(asUser("acme", "sensor"))
	for _, m := range h.Numbered(h.Message{Topic: "load"}, 0, 100) {
		c.Send(m.Encode(h.V5, 0))
	}
	got := sub.ReceiveN(12)
	b.Connect(asUser("acme", "sensor"))
	for i, m := range append(got, sub.ReceiveN(88)...) {
		h.Equal(t, "the next message", m.Number(), i)
	}
}

func TestConnectionsThatEachBringOneMessageKeepToTheRate(t *testing.T) {
	t.Parallel()
	b := h.Start(t, tenantOptions())
	addTenants(b, "acme").MustControl("quota", `{"tenant":"acme","rate":10}`)
	sub, began := b.Connect(asUser("acme", "")).Subscribe(1, "load"), time.Now()
	for _, m := range h.Numbered(h.Message{Topic: "load"}, 0, 40) {
		b.Connect(asUser("acme", "")).Send(m.Encode(h.V5, 0))
	}
	if sub.ReceiveN(40); time.Since(began) < 2*time.Second {
		t.Errorf("40 messages at 10 a second, after a burst of 10, took only %s", time.Since(began))
	}
}

func TestAQuotaOfConnections(t *testing.T) {
	t.Parallel()
	s := operatorSite(t, h.Start(t, tenantOptions()))
	addTenants(s.Broker, "acme", "globex")
	first := s.Connect(asUser("acme", "a"))
	h.Contains(t, "a dry run", s.print("quota", "--tenant", "*", "--connections", "2", "--dry-run"), "would make", "connections: 2")
	s.print("quota", "--tenant", "*", "--connections", "2")
	s.Connect(asUser("acme", "b"))
	wantConnack(t, s.Broker, asUser("acme", "c"), quotaExceeded)
	s.Connect(asUser("acme", "b")) // a takeover adds none
	s.Connect(asUser("globex", "c"))
	h.Contains(t, "the quotas", s.print("quotas"), "acme", "2 of 2", "globex", "1 of 2")
	first.Disconnect()
	h.Eventually(t, "the place is free", func() bool { return !strings.Contains(s.print("quotas"), "2 of 2") })
	s.Connect(asUser("acme", "c"))

	s.print("quota", "--tenant", "acme", "--retained", "5")
	wantConnack(t, s.Broker, asUser("acme", "d"), quotaExceeded) // the pattern's other limits still hold
	s.print("undo")
	s.print("quota", "--tenant", "acme", "--connections", "1")
	h.Contains(t, "a second limit", s.print("quota", "--tenant", "acme", "--rate", "500"), "connections 1, rate 500/s")
	s.WriteFile("rules.yaml", s.print("rules", "--yaml"))
	h.Contains(t, "applying the quotas again", s.print("apply", "rules.yaml"), "already in force")
	s.Crash()
	s.Connect(asUser("acme", "a"))
	wantConnack(t, s.Broker, asUser("acme", "b"), quotaExceeded)
	s.print("quota", "--tenant", "acme", "--connections", "0", "--rate", "0")
	s.Connect(asUser("acme", "b"))
	s.print("undo")
	wantConnack(t, s.Broker, asUser("acme", "c"), quotaExceeded)

	s.print("quota", "--client", "cam-*", "--connections", "1")
	s.Connect(asUser("alice", "cam-1"))
	wantConnack(t, s.Broker, asUser("alice", "cam-2"), quotaExceeded)
}

func TestQuotasOfWhatIsStored(t *testing.T) {
	t.Parallel()
	options := tenantOptions()
	options.Config += "rules:\n  - quota: {tenant: acme, stored: 10KB}\n  - quota: {user: alice, retained: 2}\n"
	s := operatorSite(t, h.Start(t, options))
	addTenants(s.Broker, "acme", "globex")
	code := func(c *h.Client, m h.Message) byte { m.QoS = 1; return c.Publish(m).Code }

	alice := s.Connect(asUser("alice", ""))
	for _, name := range []string{"a", "b", "a"} {
		alice.Retain(name, "value")
	}
	s.Crash()
	alice = s.Connect(asUser("alice", ""))
	h.Equal(t, "a third value", code(alice, h.Message{Topic: "c", Payload: "value", Retain: true}), quotaExceeded)
	alice.Retain("b", "another")
	alice.Retain("a", "")
	alice.Retain("c", "value")
	s.wantDrop("over_quota", " c 1")

	kilobyte := h.Message{Topic: "data", Payload: strings.Repeat("x", 1000)}
	reader, sensor := s.Connect(resumeAsUser("acme", "reader")).Subscribe(1, "data"), s.Connect(asUser("acme", "sensor"))
	reader.Disconnect()
	taken := 0
	h.Eventually(t, "the tenant is refused", func() bool {
		refused := code(sensor, kilobyte) == quotaExceeded
		if !refused {
			taken++
		}
		return refused
	})
	if taken < 5 {
		t.Errorf("only %d KB of 10 were taken", taken)
	}
	h.Equal(t, "a message from outside", code(s.Connect(asUser("admin", "")), h.Message{Topic: "$tenant/acme/data", Payload: kilobyte.Payload}), 0)
	taken++
	s.Connect(resumeAsUser("globex", "reader")).Subscribe(1, "data").Disconnect()
	h.Equal(t, "another tenant's message", code(s.Connect(asUser("globex", "sensor")), kilobyte), 0)
	h.Contains(t, "the quotas", s.print("quotas"), "of 10 kB", "2 of 2")

	h.Equal(t, "what was acknowledged", len(s.Connect(resumeAsUser("acme", "reader")).ReceiveN(taken)), taken)
	h.Eventually(t, "there is room again", func() bool { return code(sensor, kilobyte) == 0 })
}

func TestEventsSayWhoComesAndGoes(t *testing.T) {
	t.Parallel()
	b := h.Start(t, tenantOptions())
	admin := addTenants(b, "acme")
	watcher := b.Connect(resumeAsUser("admin", "watcher")).Subscribe(1, "$SYS/events/+/a%2Fb")
	want := func(kind, address, reason string) {
		t.Helper()
		var e struct {
			Client, User, Tenant, Address, Reason string
			Time                                  time.Time
		}
		m := watcher.Receive()
		if err := json.Unmarshal([]byte(m.Payload), &e); err != nil || m.QoS != 1 || e.Time.IsZero() {
			t.Fatalf("%v: %v", m, err)
		}
		h.EqualSlices(t, "the event", []string{m.Topic, e.Client, e.User, e.Tenant, e.Address, e.Reason},
			[]string{"$SYS/events/" + kind + "/a%2Fb", "a/b", "acme", "acme", address, reason})
	}
	const here = "127.0.0.1"
	device := func() *h.Client { return b.Connect(resumeAsUser("acme", "a/b")) }

	device()
	device().Disconnect()
	want("connected", here, "new session")
	want("disconnected", here, "another connection has this client ID")
	want("connected", here, "resumed session")
	want("disconnected", here, "client disconnected")
	device().Drop()
	want("connected", here, "resumed session")
	want("disconnected", here, "connection lost")
	device()
	admin.MustControl("kick", `{"tenant":"acme","client":"a/b"}`)
	want("connected", here, "resumed session")
	want("disconnected", here, "kicked by an operator")

	device()
	want("connected", here, "new session")
	watcher.Disconnect()
	admin.MustControl("forward", `{"from":"a","to":"b"}`) // its commit has the watcher's acknowledgements too
	b.Crash()
	watcher = b.Connect(resumeAsUser("admin", "watcher"))
	want("disconnected", "", "the broker stopped, or lost sight of the client")
}
