package integration

import (
	"strings"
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
			site.relay.ConnectTo(sites[(i+1)%count].b.Address("mqtt"))
			site.make("proxy", "t/#", "far")
		}
	}
	return sites, clients
}

func TestBrokersThatProxyToEachOtherDeliverEverythingOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		protocol string
		count    int
		ring     bool
	}{
		"a pair": {"5", 2, true}, "a pair in 3.1.1": {"3.1.1", 2, true}, "a chain": {"5", 3, false},
		"a ring": {"5", 3, true}, "a ring of four in 3.1.1": {"3.1.1", 4, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, clients := proxyOnward(t, c.protocol, c.count, c.ring)
			wantEverythingOnce(t, clients)
		})
	}
}

// wantEverythingOnce has each client publish under t/#, and requires that all of them get each message once.
func wantEverythingOnce(t *testing.T, clients []*h.Client) {
	t.Helper()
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
}

func TestARingForOtherTopicsLeavesAChainWhole(t *testing.T) {
	t.Parallel()
	sites, clients := proxyOnward(t, "5", 3, false)
	sites[2].relay.ConnectTo(sites[0].b.Address("mqtt"))
	sites[2].make("proxy", "t/ring/#", "far")
	wantEverythingOnce(t, clients)
}

func TestARingThatIsOpenedBecomesAChain(t *testing.T) {
	t.Parallel()
	sites, clients := proxyOnward(t, "5", 3, true)
	sites[1].b.MustCLI("remove", sites[1].list()[0].ID)
	h.Eventually(t, "the proxy to go", func() bool { return len(sites[1].list()) == 0 })
	wantEverythingOnce(t, clients)
}

func TestARingThatACopyClosesGoesQuiet(t *testing.T) {
	t.Parallel()
	var sites []proxySite
	for range 3 {
		sites = append(sites, startProxySite(t, "", "5"))
	}
	for i, names := range [][]string{{"t/#", "t/#"}, {"u/#", "u/#"}, {"u/#", "t/#"}} {
		sites[i].relay.ConnectTo(sites[(i+1)%3].b.Address("mqtt"))
		sites[i].make("proxy", names[0], "far", names[1])
	}
	sites[1].make("copy", "t/#", "u/#")
	c := sites[0].b.Connect(h.Login{}).Subscribe(1, "t/#")
	const n = 20
	for _, m := range h.Numbered(h.Message{Topic: "t/x", QoS: 1}, 0, n) {
		c.MustPublish(m)
		for c.Receive().Number() != m.Number() { // the copy may bring an earlier one again
			continue
		}
	}
	h.Equal(t, "messages that the first proxy took", sites[0].list()[0].Accepted, n)
}

func TestControlNeverCrosses(t *testing.T) {
	t.Parallel()
	far := h.Start(t, h.Options{})
	s := startProxySite(t, far.Address("mqtt"), "5")
	s.reconnect()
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

func TestALinkIsNotToldOfTopicsThatItMayNotRead(t *testing.T) {
	t.Parallel()
	far := h.Start(t, h.Options{})
	b := h.Start(t, h.Options{
		Config: remoteSection(far.Address("mqtt"), "5") + "auth: {password_file: passwd, acl_file: acl}\n" +
			"rules: [proxy: {from: 'open/#', remote: far}, proxy: {from: 'hidden/#', remote: far}]\n",
		Files: map[string]string{"passwd": passwordFile("site"), "acl": "user site\ntopic open/#\n"},
	})
	link := b.Connect(h.Login{User: "site", Password: passwordOf("site")}).Subscribe(0, "$vt/brokers/other")
	told := link.Receive().Payload
	for !strings.Contains(told, "open/#") {
		told = link.Receive().Payload
	}
	h.Equal(t, "the other filter is in "+told, strings.Contains(told, "hidden"), false)
	h.Contains(t, "what the link is told", told, "\t#")
}
