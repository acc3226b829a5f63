package egress

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A farBroker is a Mosquitto behind a relay that can be cut.
type farBroker struct {
	*egresstest.Mosquitto
	line *egresstest.Relay
	t    *testing.T
}

func (f farBroker) client(login harness.Login) *harness.Client {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.Address)
	st.Must(f.t, err)
	return harness.NewClient(f.t, conn).MustConnect(login)
}

func (f farBroker) mend() { f.line.ConnectTo(f.Address) }

func (r *fixture) mosquitto(v wire.Version, lines string, files map[string]string) farBroker {
	f := farBroker{egresstest.NewMosquitto(r.t, lines, files).Start(), egresstest.NewRelay(r.t), r.t}
	f.mend()
	r.remote(f.line.Address, v)
	return f
}

func inBothProtocols(t *testing.T, test func(*fixture, wire.Version)) {
	t.Parallel()
	for _, v := range []wire.Version{wire.V5, wire.V311} {
		t.Run(v.String(), func(t *testing.T) { test(newFixture(t), v) })
	}
}

func TestBacklogOfEveryQoSComesBackWholeAndInOrder(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		f := r.mosquitto(v, "", nil)
		outbound := r.exit(r.proxyRule("a/#", "site/#"))
		const n = 3000
		for i, payload := range numbers("", n) {
			r.add(outbound, "a/x", message.Message{Payload: []byte(payload), QoS: message.QoS(i / 150 % 3)})
		}
		r.carry(outbound)
		r.wantEvents(numbers("site/x ", n)...)
		r.wantCounts(outbound, message.Counts{Delivered: n})
		if _, most := f.line.Counts(); most > 20 || most < 2 {
			r.t.Errorf("%d were in flight at most, want up to Mosquitto's 20", most)
		}
	})
}

func TestCutsLoseAndReorderNothing(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		f := r.mosquitto(v, "", nil)
		outbound := r.proxy("a/#")
		const n = 1500
		for _, payload := range numbers("", n) {
			r.add(outbound, "a/x", message.Message{Payload: []byte(payload), QoS: message.ExactlyOnce})
		}
		r.carry(outbound)
		for cut := int64(200); cut < n; cut += 200 {
			harness.Eventually(r.t, "progress", func() bool { return outbound.Outlet.Counts().Delivered >= cut })
			f.line.Cut()
			f.mend()
		}
		r.wantCounts(outbound, message.Counts{Delivered: n})

		var firsts []string
		harness.Eventually(r.t, "every echo", func() bool {
			seen := map[string]bool{}
			firsts = nil
			r.local.with(func() {
				for _, event := range r.local.events {
					if !seen[event] {
						seen[event], firsts = true, append(firsts, event)
					}
				}
			})
			return len(firsts) == n
		})
		harness.EqualSlices(r.t, "echoes", firsts, numbers("a/x ", n))
	})
}

func TestAFullQueueAtTheRemoteCostsNoEcho(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		f := r.mosquitto(v, "", nil)
		outbound := r.proxy("a/#")
		r.carry(outbound)
		f.line.Cut()
		r.wantTrouble(outbound, "remote")
		there := f.client(harness.Login{})
		for _, payload := range numbers("", 1000) {
			there.Pub("a/in", payload)
		}
		r.send(outbound, "a/out", numbers("", 300)...)
		f.mend()
		r.wantEvents(append(numbers("a/in ", 1000), numbers("a/out ", 300)...)...)
	})
}

func TestRetainedValuesFollowTheRemote(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		f := r.mosquitto(v, "", nil)
		there := f.client(harness.Login{})
		there.Retain("a/old", "1")
		there.Retain("a/ours", "stale")
		r.local.retained = map[string]string{"a/ours": "new", "a/gone": "x"}
		outbound := r.proxy("a/#")
		r.add(outbound, "a/ours", message.Message{Payload: []byte("new"), Retain: true})
		r.carry(outbound)
		// The replay may wait until the outlet has been read, and so come second.
		harness.EqualSlices(r.t, "events", slices.Sorted(slices.Values(r.nextEvents(2))), []string{"a/ours new", "replay a/old 1"})
		harness.Eventually(r.t, "the value that the remote lacks to be sent", func() (sent bool) {
			r.local.with(func() { sent = slices.Equal(r.local.carried, []string{"a/gone"}) })
			return sent
		})
		r.wantRetained(map[string]string{"a/old": "1", "a/ours": "new", "a/gone": "x"})
		r.local.StoreRetained("a/gone", &message.Message{})

		there.Retain("a/old", "")
		there.Retain("a/ours", "new")
		there.Retain("a/live", "2")
		there.Pub("a/live", "passing")
		r.wantEvents("a/old ", "a/ours new", "a/live 2", "a/live passing")
		r.wantRetained(map[string]string{"a/ours": "new", "a/live": "2"})

		f.line.Cut()
		r.wantTrouble(outbound, "remote")
		r.local.with(func() { r.local.events = nil })
		there.Retain("a/live", "3")
		f.mend()
		r.wantRetained(map[string]string{"a/ours": "new", "a/live": "3"})
		there.Pub("a/end", ".")
		harness.Eventually(r.t, "the last message", func() (came bool) {
			r.local.with(func() { came = string(r.local.last.Payload) == "." })
			return came
		})
		r.local.with(func() {
			events := strings.Join(r.local.events, ",")
			harness.Equal(r.t, "times that a value came, in "+events, strings.Count(events, "a/live 3"), 1)
			harness.Equal(r.t, "replays, in "+events, strings.Count(events, "replay"), 0)
		})
	})
}

func TestRoutesShareOneSessionThatEndsWithTheLast(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		f := r.mosquitto(v, "", nil)
		there := f.client(harness.Login{})
		narrow, wide, other := r.proxy("a/b/#"), r.proxy("a/#"), r.proxy("z")
		r.carry(narrow, other)
		r.carry(narrow, wide, other)
		there.Pub("a/b/c", "once")
		there.Pub("z", "1")
		r.wantEvents("a/b/c once", "z 1")

		wide.Rule = r.proxyRule("a/#", "moved/#")
		r.carry(wide, other)
		there.Pub("a/b/c", "unwanted")
		r.send(wide, "a/x", "2")
		r.wantEvents("moved/x 2")
		harness.Equal(r.t, "connections", strings.Count(f.Log(), ", c0, k"), 1)

		r.Close()
		there.Pub("z", "while closed")
		r.open()
		r.remote(f.line.Address, v)
		r.carry(other)
		r.wantEvents("z while closed")

		r.carry()
		target := r.target("far", r.remotes["far"]).Addresses[0]
		harness.Eventually(r.t, "a clean connection", func() bool {
			return strings.Contains(f.Log(), target.ClientID+" (p5, c1") || strings.Contains(f.Log(), target.ClientID+" (p2, c1")
		})
		harness.Equal(r.t, "session present", f.client(harness.Login{ID: target.ClientID, Resume: true}).Connack.SessionPresent, false)
	})
}

func TestAMessageThatTheRemoteWillNotTakeIsSetAside(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		r.mosquitto(v, "max_packet_size 200", nil)
		outbound := r.proxy("a/#")
		r.send(outbound, "a/x", strings.Repeat("x", 300), "after")
		r.carry(outbound)
		r.wantEvents("a/x after")
		r.wantCounts(outbound, message.Counts{Delivered: 1, SetAside: 1})
		harness.Contains(r.t, "cause", r.causes(outbound), map[wire.Version]string{wire.V5: "too large", wire.V311: "each time"}[v])
	})
}

func TestSendingGoesOnWithNoEcho(t *testing.T) {
	r := newFixture(t)
	r.mosquitto(wire.V5, "acl_file acl", map[string]string{"acl": "topic write a/open\n"})
	outbound := r.proxy("a/#")
	r.send(outbound, "a/closed", "no")
	r.send(outbound, "a/open", numbers("", 1000)...)
	r.carry(outbound)
	r.wantCounts(outbound, message.Counts{Delivered: 1000, SetAside: 1})
	harness.Contains(t, "cause", r.causes(outbound), "not authorized")
}

func TestARemoteWithoutQoS2GetsEveryMessage(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		r.mosquitto(v, "max_qos 1", nil)
		outbound := r.proxy("a/#")
		for _, payload := range numbers("", 6) {
			r.add(outbound, "a/x", message.Message{Payload: []byte(payload), QoS: message.ExactlyOnce})
		}
		r.carry(outbound)
		r.wantCounts(outbound, message.Counts{Delivered: 6})
		r.wantEvents(numbers("a/x ", 6)...)
	})
}

func TestARemoteWithoutQoSOrRetain(t *testing.T) {
	r := newFixture(t)
	r.mosquitto(wire.V5, "max_qos 0\nretain_available false", nil)
	outbound := r.proxy("a/#")
	r.add(outbound, "a/x", message.Message{Payload: []byte("1"), QoS: message.ExactlyOnce, Retain: true})
	r.carry(outbound)
	r.wantEvents("a/x 1")
	r.wantCounts(outbound, message.Counts{Delivered: 1})
}

func TestIncomingMessagesWaitForRoomAndOversizedOnesArePassedOver(t *testing.T) {
	inBothProtocols(t, func(r *fixture, v wire.Version) {
		there := r.mosquitto(v, "", nil).client(harness.Login{})
		outbound := r.proxy("a/#")
		r.local.full = true
		r.carry(outbound)
		there.Pub("a/x", "1")
		there.Pub("a/x", strings.Repeat("x", 300_000))
		there.Pub("a/x", "2")
		r.wantTrouble(outbound, "the store is full")
		r.send(outbound, "a/x", "3")
		r.wantCounts(outbound, message.Counts{Delivered: 1})
		r.local.with(func() { r.local.full = false })
		r.wantEvents("a/x 1", "a/x 2", "a/x 3")
		r.wantTrouble(outbound, "")
	})
}

func TestRestoringGoesOnAfterARestartThatCutItShort(t *testing.T) {
	r := newFixture(t)
	f, outbound := r.mosquitto(wire.V5, "", nil), r.proxy("a/#")
	restored := func() bool { return !r.local.Session().Restoring }
	r.carry(outbound)
	harness.Eventually(t, "the first session to be restored", restored)
	r.Close()
	r.local.with(func() { r.local.retained["a/x"], r.local.session.Restoring = "1", true })
	r.open()
	r.remote(f.line.Address, wire.V5)
	r.carry(outbound)
	harness.Eventually(t, "the resumed session to be restored", restored)
	r.local.with(func() { harness.EqualSlices(t, "values sent again", r.local.carried, []string{"a/x"}) })
}
