package integration

import (
	"fmt"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestABridgeDeliversEachMessageOnceOnEachSide(t *testing.T) {
	t.Parallel()
	eachLink(t, wantEachMessageOnce)
	t.Run("a remote that takes the bit and ignores it", func(t *testing.T) {
		t.Parallel()
		wantEachMessageOnce(t, linkKind{protocol: "3.1.1", bit: egresstest.IgnoreBit}.start(t, egresstest.NewMosquitto(t, "", nil).Start().Address))
	})
}

func wantEachMessageOnce(t *testing.T, s proxySite) {
	p := s.watch("site1/")
	s.bridge("home/#", "far", "site1/#")
	// The same bytes on the same topic, from both sides and with every flag.
	var want []string
	for qos := range byte(3) {
		for _, retain := range []bool{false, true} {
			p.near.MustPublish(h.Message{Topic: "home/door", Payload: "open", QoS: qos, Retain: retain})
			p.far.MustPublish(h.Message{Topic: "site1/door", Payload: "open", QoS: qos, Retain: retain})
			want = append(want, "door open", "door open")
		}
	}
	p.want(want...)
}

func TestABridgeKeepsLocalDeliveryGoingAndItsBacklogInOrder(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) {
		p := s.watch("site1/")
		id := s.bridge("home/#", "far", "site1/#")
		s.cutWhenIdle()
		p.near.PublishAll(h.Numbered(h.Message{Topic: "home/n", QoS: 1}, 0, 300))
		p.near.WantNumbers(0, 300)
		p.near.Pub("home/same", "x")
		p.far.Pub("site1/same", "x")
		wantNext(t, p.near, "home/same x")
		wantNext(t, p.far, "site1/same x")
		s.counts(id, outboundCounts{Waiting: 301})

		s.crashWhenStored()
		s.waitState("0")
		p.near = s.b.Connect(h.Login{ID: "near"}).Subscribe(1, "home/#")
		s.reconnect()
		p.far.WantNumbers(0, 300)
		p.want("same x")
		s.waitState("1")
		s.waitIdle()
		s.b.MustCLI("remove", id)
		waitRetained(t, s.b, bridgeState("far"))
	})
}

// The remote has taken a message, and the connection breaks before its echo has come, or been acknowledged.
func TestAnEchoIsStillDroppedAfterAReconnectOrAKill(t *testing.T) {
	t.Parallel()
	for _, lost := range []egresstest.Loss{egresstest.LoseAnswers, egresstest.LoseClientAcks} {
		for _, kill := range []bool{false, true} {
			t.Run(fmt.Sprint("lost ", lost, ", kill ", kill), func(t *testing.T) {
				t.Parallel()
				s := countingLink.start(t, egresstest.NewMosquitto(t, "", nil).Start().Address)
				p := s.watch("site1/")
				id := s.bridge("home/#", "far", "site1/#")
				p.want()
				s.waitIdle()
				s.relay.Lose(lost)
				p.near.Pub("home/door", "open")
				wantNext(t, p.near, "home/door open")
				wantNext(t, p.far, "site1/door open")
				var sentAgain []string
				if lost == egresstest.LoseAnswers {
					sentAgain = []string{"door open"}
				} else {
					s.until(id, "nothing waiting", func(v outboundView) bool { return v.Waiting == 0 })
					h.Eventually(t, "the echo's acknowledgement to be lost", func() bool { return s.relay.Lost() > 0 })
				}
				// A retained value is stored behind the queue's progress, so that is stored too.
				if p.near.Retain("sync", "."); kill {
					s.b.Kill()
				}
				if s.relay.Cut(); kill {
					s.b.Start()
					p.near = s.b.Connect(h.Login{ID: "near"}).Subscribe(1, "home/#")
				}
				s.reconnect()
				p.wantEach(nil, sentAgain)
				p.far.Pub("site1/door", "open")
				p.want("door open")
			})
		}
	}
}

func TestOverlappingBridgesCarryAMessageOnce(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) {
		p := s.watch("home/")
		s.bridge("home/a/+", "far")
		s.bridge("home/+/b", "far")
		s.bridge("home/a/b", "far", "--when", "payload.n > 1")
		s.bridge("home/marker", "far")
		for _, c := range []*h.Client{p.near, p.far} {
			c.Pub("home/a/b", `{"n":1}`)
			c.Pub("home/a/b", `{"n":2}`)
			c.Pub("home/c/b", "covered")
		}
		p.far.Pub("home/c/c", "between the two")
		shared := slices.Repeat([]string{`a/b {"n":1}`, `a/b {"n":2}`, "c/b covered"}, 2)
		p.wantEach(shared, append(shared, "c/c between the two"))

		// One topic's messages wait in two queues, and leave in the order of publishing.
		s.cutWhenIdle()
		var want []string
		for n := range 40 {
			p.near.Pub("home/a/b", fmt.Sprintf(`{"n":%d,"i":%d}`, n%3, n))
			want = append(want, fmt.Sprintf(`home/a/b {"n":%d,"i":%d}`, n%3, n))
		}
		s.reconnect()
		wantNext(t, p.far, want...)
	})
}

func TestABridgeCarriesOnlyItsDirectionAndWhatPassesItsCondition(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) {
		p := s.watch("site1/")
		s.bridge("home/up/#", "far", "site1/up/#", "--direction", "out")
		s.bridge("home/down/#", "far", "site1/down/#", "--direction", "in")
		s.bridge("home/hot", "far", "site1/hot", "--when", "payload > 30")
		s.bridge("home/marker", "far", "site1/marker")
		for _, name := range []string{"up/x", "down/x"} {
			p.near.Pub("home/"+name, "near")
			p.far.Pub("site1/"+name, "far")
		}
		p.near.Pub("home/hot", "1")
		p.near.Retain("home/hot", "31")
		p.far.Pub("site1/hot", "2")
		p.far.Pub("site1/hot", "32")
		// Queues that share no topic keep no order between them.
		s.waitIdle()
		p.wantEach(
			[]string{"up/x near", "down/x near", "down/x far", "hot 1", "hot 31", "hot 32"},
			[]string{"up/x near", "up/x far", "down/x far", "hot 2", "hot 31", "hot 32"})
		p.near.Retain("home/hot", "")
		s.wantValues("site1/")
	})
}

func TestABridgeAndAProxyShareALink(t *testing.T) {
	t.Parallel()
	eachLink(t, func(t *testing.T, s proxySite) {
		p := s.watch("site1/")
		s.bridge("home/#", "far", "site1/#")
		exchange := func() {
			t.Helper()
			for _, name := range []string{"shared", "moved/x"} {
				p.near.Pub("home/"+name, "1")
				p.far.Pub("site1/"+name, "1")
			}
			s.waitIdle()
			p.want("shared 1", "shared 1", "moved/x 1", "moved/x 1")
			s.waitIdle()
		}
		exchange()
		proxy := s.make("proxy", "home/moved/#", "far", "site1/moved/#")
		exchange()
		s.b.MustCLI("remove", proxy)
		h.Eventually(t, "the proxy to go", func() bool { return len(s.list()) == 1 })
		exchange()
	})
}

func TestAMessageFromOneRemoteGoesOnToAnother(t *testing.T) {
	t.Parallel()
	first, second := egresstest.NewMosquitto(t, "", nil).Start(), h.Start(t, h.Options{})
	hub := h.Start(t, h.Options{Config: fmt.Sprintf("remotes: {first: {url: '%s', protocol: 3.1.1}, second: {url: '%s'}}", first.Address, second.Address("mqtt"))})
	hub.MustCLI("bridge", "home/#", "first", "site1/#")
	hub.MustCLI("bridge", "home/#", "second")
	p := bridgedPair{t, second.Connect(h.Login{}).Subscribe(1, "home/#"), connectAt(t, first.Address).Subscribe(1, "site1/#"), "site1/"}
	p.near.Retain("home/a", "1")
	p.far.Retain("site1/b", "2")
	p.want("a 1", "b 2")
	waitRetained(t, second, "home/#", "home/a 1", "home/b 2")
	waitRetainedAt(t, first.Address, "site1/#", "site1/a 1", "site1/b 2")
}

func TestARequestCrossesABridgeAndItsReplyComesBack(t *testing.T) {
	t.Parallel()
	s := noLocalLink.start(t, egresstest.NewMosquitto(t, "", nil).Start().Address)
	p := s.watch("site1/")
	s.bridge("home/#", "far", "site1/#")
	p.near.MustPublish(h.Message{Topic: "home/ask", QoS: 1, Props: h.Props{h.ResponseTopic.Str("home/answer")}})
	h.Equal(t, "there", p.far.Receive().Props.Text(h.ResponseTopic), "site1/answer")
	p.near.Receive()
	p.far.MustPublish(h.Message{Topic: "site1/ask", QoS: 1, Props: h.Props{h.ResponseTopic.Str("site1/other")}})
	h.Equal(t, "here", p.near.Receive().Props.Text(h.ResponseTopic), "home/other")
}
