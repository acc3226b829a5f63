package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// proxyOnward starts brokers that each proxy t/# to the next. In a ring, the last does so to the first.
func proxyOnward(t *testing.T, protocol string, count int, ring bool) (sites []proxySite, clients []*h.Client) {
	for range count {
		site := startProxySite(t, "", protocol)
		sites, clients = append(sites, site), append(clients, site.b.Connect(h.Login{}).Subscribe(1, "t/#"))
	}
	for i, site := range sites {
		if ring || i < count-1 {
			site.line.Join(sites[(i+1)%count].b.Address("mqtt"))
			site.make("proxy", "t/#", "far")
		}
	}
	return sites, clients
}

func TestBrokersThatProxyToEachOtherGoQuiet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		protocol string
		count    int
		ring     bool
	}{
		"a pair": {"5", 2, true}, "a pair in 3.1.1": {"3.1.1", 2, true}, "a chain": {"5", 3, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, clients := proxyOnward(t, c.protocol, c.count, c.ring)
			// A message that went round would come again before one of the later ones.
			for round := range 2 {
				for i, publisher := range clients {
					m := h.Numbered(h.Message{Topic: "t/x", QoS: 1, Retain: round == 0}, 10*round+i, 10*round+i+1)[0]
					publisher.MustPublish(m)
					for _, subscriber := range clients {
						wantNext(t, subscriber, m.Line())
					}
				}
			}
			for _, subscriber := range clients {
				subscriber.Want()
			}
		})
	}
}

func TestARingOfThreeGoesQuiet(t *testing.T) {
	t.Parallel()
	sites, clients := proxyOnward(t, "5", 3, true)
	for _, payload := range []string{"1", "2", "3"} {
		clients[0].Pub("t/x", payload)
		wantNext(t, clients[0], "t/x "+payload)
		wantNext(t, clients[1], "t/x "+payload)
	}
	for i, want := range []int{3, 0, 0} {
		h.Equal(t, "messages that a proxy took", sites[i].list()[0].Accepted, want)
	}
}

func TestControlNeverCrosses(t *testing.T) {
	t.Parallel()
	far := h.Start(t, h.Options{})
	s := startProxySite(t, far.Address("mqtt"), "5")
	s.mend()
	wantExit(t, s.b.CLI("proxy", "$ctrl/#", "far"), 1, "$ctrl")
	wantExit(t, s.b.CLI("proxy", "in/#", "far", "$ctrl/#"), 1, "$ctrl")
	s.make("proxy", "in/#", "far", "#")
	s.make("proxy", "#", "far", "out/#")

	here, there := s.b.Connect(h.Login{}).Subscribe(1, "end"), s.connectFar()
	forward := fields("from", "a", "to", "b")
	here.Pub("in/$ctrl/forward", forward)
	there.Pub("out/$ctrl/forward", forward)
	here.Pub("end", ".")
	wantNext(t, here, "end .")
	h.Equal(t, "rules here", len(s.list()), 2)
	h.Equal(t, "rules there", len(ruleIDs(there)), 0)
}
