package integration

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// A linkKind is one way of keeping a bridge's messages from coming back.
type linkKind struct {
	name, protocol string
	bit            egresstest.BridgeBit
}

var (
	noLocalLink  = linkKind{"No Local", "5", egresstest.PassBit}
	bitLink      = linkKind{"bridge bit", "3.1.1", egresstest.PassBit}
	countingLink = linkKind{"bit refused", "3.1.1", egresstest.RefuseBit}
	linkKinds    = []linkKind{noLocalLink, bitLink, countingLink}
)

func (k linkKind) start(t *testing.T, farAddress string) proxySite {
	t.Helper()
	s := startProxySite(t, farAddress, k.protocol)
	s.relay.SetBridgeBit(k.bit)
	s.reconnect()
	return s
}

// eachLinkToMosquitto runs a test with each kind of link, which is joined.
func eachLinkToMosquitto(t *testing.T, lines string, files map[string]string, test func(*testing.T, proxySite, *egresstest.Mosquitto)) {
	t.Parallel()
	for _, kind := range linkKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			far := egresstest.NewMosquitto(t, lines, files).Start()
			test(t, kind.start(t, far.Address), far)
		})
	}
}

// eachLink runs a test against Mosquitto and a second vtmq, with each kind of link that they can have.
func eachLink(t *testing.T, test func(*testing.T, proxySite)) {
	t.Run("Mosquitto", func(t *testing.T) {
		eachLinkToMosquitto(t, "", nil, func(t *testing.T, s proxySite, _ *egresstest.Mosquitto) { test(t, s) })
	})
	for _, kind := range []linkKind{noLocalLink, {name: "3.1.1", protocol: "3.1.1"}} {
		t.Run("vtmq/"+kind.name, func(t *testing.T) {
			t.Parallel()
			test(t, kind.start(t, h.Start(t, h.Options{}).Address("mqtt")))
		})
	}
}

// waitState waits until the link to far is in a state.
func (s proxySite) waitState(state string) {
	s.t.Helper()
	waitRetained(s.t, s.b, bridgeState("far"), bridgeState("far")+" "+state)
}

// bridge makes one, and returns its ID once the link is up.
func (s proxySite) bridge(args ...string) string {
	s.t.Helper()
	id := s.make(append([]string{"bridge"}, args...)...)
	s.waitState("1")
	return id
}

// crashWhenStored kills and starts the broker, once it has stored how far its queues have come.
func (s proxySite) crashWhenStored() {
	s.t.Helper()
	s.b.Connect(h.Login{}).Retain("sync", ".")
	s.b.Crash()
}

// cutWhenIdle begins an outage at a moment when nothing is in flight.
func (s proxySite) cutWhenIdle() {
	s.t.Helper()
	s.waitIdle()
	s.relay.Cut()
	s.waitState("0")
}

func (s proxySite) waitIdle() {
	s.t.Helper()
	h.Eventually(s.t, "all to be acknowledged", func() bool {
		return s.relay.Settled() && !slices.ContainsFunc(s.list(), func(v outboundView) bool { return v.Waiting > 0 })
	})
}

// wantValues waits until both brokers have exactly these retained values, under home/ here and under a prefix there.
func (s proxySite) wantValues(farPrefix string, want ...string) {
	s.t.Helper()
	waitRetained(s.t, s.b, "home/#", under("home/", want)...)
	waitRetainedAt(s.t, s.farAddress, farPrefix+"#", under(farPrefix, want)...)
}

func under(prefix string, lines []string) (prefixed []string) {
	for _, line := range lines {
		prefixed = append(prefixed, prefix+line)
	}
	return prefixed
}

// A bridgedPair is a client on each side of a bridge, subscribed to all that it shares.
type bridgedPair struct {
	t         *testing.T
	near, far *h.Client
	farPrefix string
}

func (s proxySite) watch(farPrefix string) *bridgedPair {
	s.t.Helper()
	return &bridgedPair{s.t, s.b.Connect(h.Login{ID: "near"}).Subscribe(1, "home/#"), s.connectFar().Subscribe(1, farPrefix+"#"), farPrefix}
}

// received returns what each side has been sent, without the prefixes. Markers go to and fro behind those messages,
// so that one which came back or twice would be among them.
func (p *bridgedPair) received() (near, far []string) {
	p.t.Helper()
	read := func(c *h.Client, marker, prefix string) (lines []string) {
		for _, line := range h.Lines(c.ReceiveUntil(marker)) {
			lines = append(lines, strings.TrimPrefix(line, prefix))
		}
		return lines
	}
	for round := range 4 {
		marker := rand.Text()
		if round%2 == 0 {
			p.near.Pub("home/marker", marker)
		} else {
			p.far.Pub(p.farPrefix+"marker", marker)
		}
		near, far = append(near, read(p.near, marker, "home/")...), append(far, read(p.far, marker, p.farPrefix)...)
	}
	return near, far
}

// want requires that each side has been sent exactly these, in any order.
func (p *bridgedPair) want(lines ...string) {
	p.t.Helper()
	p.wantEach(lines, lines)
}

func (p *bridgedPair) wantEach(wantNear, wantFar []string) {
	p.t.Helper()
	near, far := p.received()
	sorted := func(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
	h.EqualSlices(p.t, "here", sorted(near), sorted(wantNear))
	h.EqualSlices(p.t, "there", sorted(far), sorted(wantFar))
}

// clearAtQoS0 clears a retained value with a message that no broker queues.
func clearAtQoS0(c *h.Client, topic string) {
	c.MustPublish(h.Message{Topic: topic, Retain: true})
	c.Ping()
}
