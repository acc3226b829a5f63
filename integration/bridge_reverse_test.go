package integration

import (
	"fmt"
	"net"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// Together, each of these pairs of directions carries messages both ways. The first is this broker's.
var opposedDirections = [][2]string{{"both", "both"}, {"both", "out"}, {"both", "in"}, {"out", "both"}, {"in", "both"}, {"out", "out"}, {"in", "in"}}

func wantBothWaysOnce(p *bridgedPair) {
	p.t.Helper()
	for _, c := range []*h.Client{p.near, p.far} {
		c.Pub("home/door", "open")
		c.Pub("home/door", "open")
	}
	p.near.Retain("home/ours", "1")
	p.far.Retain("home/theirs", "2")
	p.want("door open", "door open", "door open", "door open", "ours 1", "theirs 2")
}

// startOpposedVtmq returns a site whose remote has a remote far too, which leads back through another relay.
func startOpposedVtmq(t *testing.T, kind linkKind) (near, far proxySite) {
	t.Helper()
	far = startProxySite(t, "", kind.protocol)
	near = kind.start(t, far.b.Address("mqtt"))
	far.farAddress = near.b.Address("mqtt")
	far.relay.SetBridgeBit(kind.bit)
	far.reconnect()
	return near, far
}

func TestTwoVtmqThatBridgeToEachOtherDeliverOnce(t *testing.T) {
	t.Parallel()
	for i, directions := range opposedDirections {
		kind := linkKinds[i%len(linkKinds)]
		t.Run(fmt.Sprint(directions, kind.name), func(t *testing.T) {
			t.Parallel()
			near, far := startOpposedVtmq(t, kind)
			p := near.watch("home/")
			near.bridge("home/#", "far", "--direction", directions[0])
			far.bridge("home/#", "far", "--direction", directions[1])
			wantBothWaysOnce(p)
			near.wantValues("home/", "ours 1", "theirs 2")
			wantOneValueAfterRace(t, p, far.farAddress, near.farAddress)
		})
	}
}

func TestTwoVtmqThatBridgeToEachOtherAgreeAfterAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	for _, kind := range linkKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			near, far := startOpposedVtmq(t, kind)
			p := near.watch("home/")
			p.near.Retain("home/before", "0")
			near.bridge("home/#", "far")
			near.waitIdle()
			far.bridge("home/#", "far")
			p.want("before 0")
			wantBothWaysOnce(p)
			near.cutWhenIdle()
			far.cutWhenIdle()
			near.crashWhenStored()
			far.farAddress = near.b.Address("mqtt")
			p.near = near.b.Connect(h.Login{ID: "near"}).Subscribe(1, "home/#")
			p.near.Drain()

			p.near.Retain("home/ours", "3")
			p.far.Retain("home/theirs", "")
			p.far.Pub("home/door", "shut")
			p.near.Pub("home/door", "shut")
			far.reconnect()
			far.waitState("1")
			near.reconnect()
			p.want("ours 3", "theirs ", "door shut", "door shut")
			near.wantValues("home/", "before 0", "ours 3")
		})
	}
}

// startOpposedMosquitto returns a site whose remote is a Mosquitto with a connection to it, through another relay that starts cut.
func startOpposedMosquitto(t *testing.T, kind linkKind, lines string) (s proxySite, back *egresstest.Relay, connect func()) {
	t.Helper()
	back = egresstest.NewRelay(t)
	host, port, _ := net.SplitHostPort(back.Address)
	far := egresstest.NewMosquitto(t, fmt.Sprintf("log_type all\nconnection back\naddress %s:%s\nrestart_timeout 1\n%s\n", host, port, lines), nil)
	s = kind.start(t, far.Address)
	subacks := 0
	connect = func() {
		t.Helper()
		if back.ConnectTo(s.b.Address("mqtt")); subacks == 0 {
			far.Start()
		}
		subacks++
		h.Eventually(t, "Mosquitto to connect", func() bool { return strings.Count(far.Log(), "SUBACK from local.") >= subacks })
	}
	return s, back, connect
}

func TestAMosquittoThatBridgesBackDeliversOnce(t *testing.T) {
	t.Parallel()
	settings := []string{"", "bridge_protocol_version mqttv50", "notifications false", "bridge_protocol_version mqttv50\nnotifications false"}
	for i, directions := range opposedDirections {
		kind, lines := linkKinds[i%len(linkKinds)], "topic home/# "+directions[1]+" 1\n"+settings[i%len(settings)]
		t.Run(fmt.Sprint(directions, kind.name), func(t *testing.T) {
			t.Parallel()
			s, _, connect := startOpposedMosquitto(t, kind, lines)
			connect()
			p := s.watch("home/")
			s.bridge("home/#", "far", "--direction", directions[0])
			s.b.WaitLog("bridges to this broker too")
			wantBothWaysOnce(p)
			s.wantValues("home/", "ours 1", "theirs 2")
		})
	}
}

func TestAMosquittoThatBridgesBackIsKnownAfterAKill(t *testing.T) {
	t.Parallel()
	for _, kind := range linkKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			s, back, connect := startOpposedMosquitto(t, kind, "topic home/# both 1")
			connect()
			p := s.watch("home/")
			s.bridge("home/#", "far")
			s.b.WaitLog("bridges to this broker too")
			wantBothWaysOnce(p)
			s.wantValues("home/", "ours 1", "theirs 2")
			s.cutWhenIdle()
			back.Cut()
			s.crashWhenStored()
			p.near = s.b.Connect(h.Login{ID: "near"}).Subscribe(1, "home/#")
			p.near.Drain()

			// Mosquitto's bridge comes first, with its queue and with the older value.
			p.near.Retain("home/ours", "3")
			p.far.Pub("home/door", "shut")
			connect()
			s.reconnect()
			p.want("ours 3", "door shut")
			s.wantValues("home/", "ours 3", "theirs 2")
		})
	}
}

func TestTheBridgeOfAThirdBrokerIsAnOrdinaryClient(t *testing.T) {
	t.Parallel()
	s := bitLink.start(t, egresstest.NewMosquitto(t, "", nil).Start().Address)
	s.bridge("home/#", "far")
	p := s.watch("home/")
	p.near = s.b.StartBridge("third", "topic home/# both 1").Connect(h.Login{}).Subscribe(1, "home/#")
	wantBothWaysOnce(p)
	h.Equal(t, "reverse bridges", len(s.b.LogLines("bridges to this broker too")), 0)
}
