package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestProxyMovesASubtreeUnderRunningClients(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		s.reconnect()
		device, there := s.b.Connect(h.Login{}).Subscribe(2, "plant/#"), s.connectFar().Subscribe(2, "site1/#")
		id := s.make("proxy", "plant/#", "far", "site1/#")

		there.Pub("site1/valve/set", "open")
		wantNext(t, there, "site1/valve/set open")
		wantNext(t, device, "plant/valve/set open")
		for qos := range byte(3) {
			device.MustPublish(h.Message{Topic: "plant/temp", Payload: "21", QoS: qos, Props: append(slices.Clone(passedProps), h.MessageExpiry.Int(500))})
			sentAs := max(qos, 1)
			if s.protocol != "5" {
				sentAs = 1
			}
			for name, p := range map[string]h.Packet{"site1/temp": there.Receive(), "plant/temp": device.Receive()} {
				h.Equal(t, "topic", p.Topic, name)
				h.Equal(t, "QoS", p.QoS, sentAs)
				if left := p.Props.Number(h.MessageExpiry); s.protocol == "5" {
					h.Equal(t, "some of the expiry is left", left > 400 && left <= 500, true)
					p.Props = slices.DeleteFunc(p.Props, func(prop h.Prop) bool { return prop.ID == h.MessageExpiry })
					wantPassedProps(t, name, p)
				}
			}
		}
		s.counts(id, outboundCounts{Delivered: 3})

		s.relay.Cut()
		s.trouble(id, "remote")
		there.Pub("site1/valve/set", "shut")
		device.MustPublish(h.Message{Topic: "plant/temp", Payload: "QoS 0"})
		s.counts(id, outboundCounts{Delivered: 3, Waiting: 1})
		device.Want()
		wantExit(t, s.b.CLI("remove", id), 1, "discard")
		s.reconnect()
		wantNext(t, device, "plant/valve/set shut", "plant/temp QoS 0")
		s.counts(id, outboundCounts{Delivered: 4})
		s.trouble(id, "")

		s.b.MustCLI("remove", id)
		device.Pub("plant/temp", "local again")
		device.Want("plant/temp local again")
	})
}

func TestRemovingAProxyUnderTrafficKeepsTheOrder(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		const lead, batch = 200, 10
		s.reconnect()
		dashboard, device, sent := s.b.Connect(h.Login{}).Subscribe(1, "plant/#"), s.b.Connect(h.Login{}), 0
		for qos := range byte(3) {
			send := func(count int) {
				device.PublishAll(h.Numbered(h.Message{Topic: "plant/temp", QoS: qos}, sent, sent+count))
				sent += count
			}
			id, removed := s.make("proxy", "plant/#", "far"), make(chan h.Result, 1)
			send(lead)
			go func() {
				result := s.b.CLI("remove", id)
				for strings.Contains(result.Stderr, "still has a backlog") { // on a slow machine
					result = s.b.CLI("remove", id)
				}
				removed <- result
			}()
			for len(removed) == 0 {
				dashboard.WantNumbers(sent-lead, sent-lead+batch)
				send(batch)
			}
			dashboard.WantNumbers(sent-lead, sent)
			wantExit(t, <-removed, 0, "")
			h.Eventually(t, "the proxy to go", func() bool { return len(s.list()) == 0 })
		}
	})
}

func TestAProxyThatChangedWhileStoppedLeavesNoSubscriptionBehind(t *testing.T) {
	t.Parallel()
	far := h.Start(t, h.Options{})
	config := func(to string) string {
		return remoteSection(far.Address("mqtt"), "5") + fmt.Sprintf("rules:\n  - proxy: {from: 'plant/#', remote: far, to: '%s'}\n", to)
	}
	subscribed := func(filter string) bool { return strings.Contains(far.MustCLI("clients", "--json"), `"`+filter+`"`) }
	b := h.Start(t, h.Options{Config: config("old/#")})
	h.Eventually(t, "the first subscription", func() bool { return subscribed("old/#") })
	b.Stop()
	b.WriteFile("config.yaml", config("new/#"))
	b.Start()
	h.Eventually(t, "the second in its place", func() bool { return subscribed("new/#") && !subscribed("old/#") })
}

func TestAProxyThatChangedWhileItsRemoteWasDownLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	far := h.Start(t, h.Options{})
	s := startProxySite(t, far.Address("mqtt"), "5")
	subscribed := func(filter string) bool { return strings.Contains(far.MustCLI("clients", "--json"), `"`+filter+`"`) }
	whileDown := func(change func()) {
		s.relay.Cut()
		s.trouble(s.list()[0].ID, "remote")
		change()
		s.b.Crash()
		s.reconnect()
	}
	s.reconnect()
	s.make("proxy", "plant/#", "far", "site1/#")

	whileDown(func() { s.make("proxy", "plant/#", "far", "site1/hall/#") })
	h.Eventually(t, "only the new subscription", func() bool { return subscribed("site1/hall/#") && !subscribed("site1/#") })
	device := s.b.Connect(h.Login{}).Subscribe(1, "plant/#")
	device.Pub("plant/temp", "21")
	device.Pub("plant/end", ".")
	wantNext(t, device, "plant/temp 21", "plant/end .")

	whileDown(func() {
		s.b.MustCLI("remove", s.list()[0].ID, "--discard")
		h.Eventually(t, "the proxy to go", func() bool { return len(s.list()) == 0 })
	})
	h.Eventually(t, "the session to end", func() bool { return !subscribed("site1/hall/#") })
}

func TestProxyDeliversABacklogAfterACrash(t *testing.T) {
	n := 100_000
	if h.Race() {
		n = 3000
	}
	eachRemote(t, func(t *testing.T, s proxySite) {
		id := s.make("proxy", "plant/#", "far", "site1/#")
		login := park(s.b, h.V5, "historian", 1, "plant/#")
		s.b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "plant/temp", QoS: 1}, 0, n))
		s.b.Crash()
		s.counts(id, outboundCounts{Waiting: n})

		// Local subscribers are fed from the remote, so what they get has been there.
		began := time.Now()
		s.reconnect()
		s.b.Connect(login).WantNumbers(0, n)
		t.Logf("%d messages went and came back in %s", n, time.Since(began))
		s.counts(id, outboundCounts{Delivered: n})
		published, mostInFlight := s.relay.Counts()
		h.Equal(t, "messages sent", published, n)
		allowed := 20
		if limit := s.connectFar().Connack.Props.Number(h.ReceiveMaximum); s.protocol == "5" {
			allowed = int(uint16(limit)) // which makes none the protocol's most
		}
		if mostInFlight > allowed {
			t.Errorf("%d were in flight, and the remote allows %d", mostInFlight, allowed)
		}
	})
}

func TestProxyLosesNothingToACrashInTheMidst(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		const n = 1500
		s.make("proxy", "t", "far")
		login := park(s.b, h.V5, "historian", 1, "t")
		s.b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 2}, 0, n))
		there := s.connectFar().Subscribe(0, "t")
		s.reconnect()
		there.ReceiveN(n / 5)
		s.b.Crash()

		for historian, next := s.b.Connect(login), 0; next < n; {
			got := historian.Receive().Number()
			if got > next {
				t.Fatalf("message %d came before %d", got, next)
			}
			next = max(next, got+1)
		}
	})
}

func TestABacklogThatFillsTheStoreStillComesBack(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		s.b.WriteFile("config.yaml", remoteSection(s.relay.Address, s.protocol)+"storage: {max_size: 1MB}\n")
		s.b.Restart()
		s.make("proxy", "t", "far")
		login, device := park(s.b, h.V5, "historian", 1, "t"), s.b.Connect(h.Login{})
		m, n := h.Message{Topic: "t", QoS: 1, Payload: strings.Repeat("x", 400)}, 2000
		device.PublishAll(h.Numbered(m, 0, n))
		for device.Publish(h.Numbered(m, n, n+1)[0]).Code != rcQuotaExceeded {
			n++
		}
		historian := s.b.Connect(login)
		s.reconnect()
		historian.WantNumbers(0, n)
	})
}

func TestProxyCarriesRetainedValuesWithoutAnEcho(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		s.reconnect()
		device, there := s.b.Connect(h.Login{}), s.connectFar()
		device.Retain("plant/mode", "auto")
		there.Retain("site1/mode", "stale")
		there.Retain("site1/limit", "40")
		device.Subscribe(1, "plant/#").Want("plant/mode auto")

		id := s.make("proxy", "plant/#", "far", "site1/#")
		s.counts(id, outboundCounts{Delivered: 1})
		wantNext(t, s.connectFar().Subscribe(1, "site1/mode"), "site1/mode auto")
		wantNext(t, device, "plant/limit 40")
		there.Retain("site1/limit", "")
		there.Retain("site1/goal", "21")
		wantNext(t, device, "plant/limit ", "plant/goal 21")
		waitRetained(t, s.b, "plant/#", "plant/goal 21", "plant/mode auto")

		h.Eventually(t, "the remote has nothing to send again", s.relay.Settled)
		s.relay.Cut()
		s.trouble(id, "remote")
		device.Retain("plant/mode", "manual")
		s.reconnect()
		s.counts(id, outboundCounts{Delivered: 2})
		there.Pub("site1/end", ".")
		wantNext(t, device, "plant/mode manual", "plant/end .")
		waitRetained(t, s.b, "plant/#", "plant/goal 21", "plant/mode manual")
		s.counts(id, outboundCounts{Delivered: 2})
	})
}
