package integration

import (
	"fmt"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestANewBridgeExchangesRetainedValuesAndThenKeepsThemEqual(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) {
		p := s.watch("site1/")
		for name, values := range map[string][2]string{"near": {"1", ""}, "far": {"", "2"}, "equal": {"3", "3"}, "clash": {"ours", "theirs"}} {
			p.near.Retain("home/"+name, values[0])
			p.far.Retain("site1/"+name, values[1])
		}
		p.near.Drain()
		p.far.Drain()
		s.bridge("home/#", "far", "site1/#")
		p.wantEach([]string{"far 2"}, []string{"near 1", "clash ours"})
		s.wantValues("site1/", "clash ours", "equal 3", "far 2", "near 1")

		p.far.Retain("site1/near", "")
		p.near.Retain("home/far", "")
		p.far.Retain("site1/equal", "4")
		p.want("near ", "far ", "equal 4")
		s.wantValues("site1/", "clash ours", "equal 4")
	})
}

func TestRetainedValuesAgreeAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) { wantAgreementAfterOutage(t, s, true) })
	t.Run("with no kill", func(t *testing.T) {
		eachLinkToMosquitto(t, "", nil, func(t *testing.T, s proxySite, _ *egresstest.Mosquitto) { wantAgreementAfterOutage(t, s, false) })
	})
}

func wantAgreementAfterOutage(t *testing.T, s proxySite, kill bool) {
	near, far := s.b.Connect(h.Login{}), s.connectFar()
	s.bridge("home/#", "far", "site1/#")
	for _, name := range []string{"both", "clearedHere", "ourClearedThere", "ourKept", "setHere"} {
		near.Retain("home/"+name, "old")
	}
	for _, name := range []string{"queuedThere", "theirClearedThere", "theirKept", "unqueuedThere"} {
		far.Retain("site1/"+name, "old")
	}
	s.wantValues("site1/", "both old", "clearedHere old", "ourClearedThere old", "ourKept old", "queuedThere old", "setHere old",
		"theirClearedThere old", "theirKept old", "unqueuedThere old")
	// A new connection shows the values that were sent, should they not have been looked up yet.
	s.cutWhenIdle()
	far.MustPublish(h.Message{Topic: "site1/zz", Payload: "seen", Retain: true})
	far.Ping()
	s.reconnect()
	waitRetained(t, s.b, "home/zz", "home/zz seen")
	s.cutWhenIdle()

	near.Retain("home/setHere", "new")
	near.Retain("home/clearedHere", "")
	near.Retain("home/both", "ours")
	far.Retain("site1/both", "theirs")
	far.Retain("site1/queuedThere", "new")
	far.MustPublish(h.Message{Topic: "site1/unqueuedThere", Payload: "new", Retain: true})
	clearAtQoS0(far, "site1/ourClearedThere")
	clearAtQoS0(far, "site1/theirClearedThere")
	if kill {
		s.crashWhenStored()
	}
	p := s.watch("site1/")
	p.near.Drain()
	p.far.Drain()
	s.reconnect()
	s.wantValues("site1/", "both ours", "ourKept old", "queuedThere new", "setHere new", "theirKept old", "unqueuedThere new", "zz seen")
	p.wantEach(
		[]string{"both theirs", "queuedThere new", "unqueuedThere new", "ourClearedThere ", "theirClearedThere "},
		[]string{"both ours", "setHere new", "clearedHere "})
}

func TestBothSidesEndOnOneValueWhenTheySetTopicsAtOnce(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) {
		s.bridge("home/#", "far")
		wantOneValueAfterRace(t, s.watch("home/"), s.b.Address("mqtt"), s.farAddress)
	})
}

func wantOneValueAfterRace(t *testing.T, p *bridgedPair, nearAddress, farAddress string) {
	t.Helper()
	const topics = 20
	for i := range 3 * topics {
		for side, c := range []*h.Client{p.near, p.far} {
			c.MustPublish(h.Message{Topic: fmt.Sprint("home/race/", i%topics), Payload: fmt.Sprint(side, "-", i), Retain: true})
		}
	}
	near, far := p.received()
	h.Equal(t, "messages here", len(near), 6*topics)
	h.Equal(t, "messages there", len(far), 6*topics)
	h.Eventually(t, "the values to agree", func() bool {
		here := retainedAt(t, nearAddress, "home/race/#")
		return len(here) == topics && slices.Equal(here, retainedAt(t, farAddress, "home/race/#"))
	})
}

func TestARemoteThatLostItsValuesGetsThoseOfABridgeBack(t *testing.T) {
	eachLinkToMosquitto(t, "", nil, func(t *testing.T, s proxySite, far *egresstest.Mosquitto) {
		near, there := s.b.Connect(h.Login{}), s.connectFar()
		s.bridge("home/both/#", "far", "site1/both/#")
		s.bridge("home/out", "far", "site1/out", "--direction", "out")
		s.bridge("home/in", "far", "site1/in", "--direction", "in")
		near.Retain("home/both/ours", "1")
		near.Retain("home/out", "2")
		there.Retain("site1/both/theirs", "3")
		there.Retain("site1/in", "4")
		s.wantValues("site1/", "both/ours 1", "both/theirs 3", "in 4", "out 2")

		s.cutWhenIdle()
		far.Stop()
		far.Start()
		s.reconnect()
		s.wantValues("site1/", "both/ours 1", "both/theirs 3", "out 2")
	})
}

func TestABridgeKeepsTheValuesThatItsLoginMayNotRead(t *testing.T) {
	acl := map[string]string{"acl": "topic write site1/#\ntopic read site1/open/#\n"}
	eachLinkToMosquitto(t, "acl_file acl", acl, func(t *testing.T, s proxySite, _ *egresstest.Mosquitto) {
		near, far := s.b.Connect(h.Login{}), s.connectFar()
		s.bridge("home/#", "far", "site1/#")
		near.Retain("home/secret", "1")
		// The clear of another value shows that the remote's have been compared.
		for range 2 {
			far.Retain("site1/open/x", "2")
			waitRetained(t, s.b, "home/#", "home/open/x 2", "home/secret 1")
			s.cutWhenIdle()
			clearAtQoS0(far, "site1/open/x")
			s.reconnect()
			waitRetained(t, s.b, "home/#", "home/secret 1")
		}
	})
}

func TestAValueComesOnceWhenTheRemoteBeginsToTakeTheBridgeBit(t *testing.T) {
	t.Parallel()
	s := countingLink.start(t, egresstest.NewMosquitto(t, "", nil).Start().Address)
	p := s.watch("site1/")
	s.bridge("home/#", "far", "site1/#")
	s.cutWhenIdle()
	p.far.Retain("site1/queued", "1")
	s.relay.SetBridgeBit(egresstest.PassBit)
	s.reconnect()
	s.wantValues("site1/", "queued 1")
	p.want("queued 1")
}
