package integration

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestABridgeIsPreviewedExplainedUndoneAndBackedUp(t *testing.T) {
	t.Parallel()
	far := egresstest.NewMosquitto(t, "", nil).Start()
	line := egresstest.NewRelay(t).ConnectTo(far.Address)
	b := h.Start(t, h.Options{HTTP: true, Config: remoteSection(line.Address, "5")})
	s := proxySite{outboundWatcher{t, b}, line, far.Address, "5"}
	p := s.watch("site1/")
	p.near.Retain("home/mode", "auto")

	wantExit(t, b.CLI("bridge", "home/#", "fra"), 1, `unknown remote "fra"`, "far")
	wantParts(t, b.MustCLI("bridge", "home/#", "far", "site1/#", "--dry-run"), `direction: "both"`, "near", "home/mode -> site1/mode is carried to far")
	wantParts(t, b.MustCLI("bridge", "other/#", "far", "--direction", "in", "--dry-run"), "nobody would receive")
	id := apiCall{command: "bridge", body: `{"from":"home/#","remote":"far","to":"site1/#"}`}.want(t, b, http.StatusOK).ID
	p.want("mode auto")
	wantParts(t, b.MustCLI("explain", "home/x"), id+" (bridge home/# with site1/# on far) queues it", "near")
	wantParts(t, b.MustCLI("rules", "--yaml"), `bridge: {from: "home/#", remote: "far", to: "site1/#", direction: "both"}`)

	// Another direction replaces the rule, and undo brings the first back.
	h.Equal(t, "replaced", b.Connect(h.Login{}).MustControl("bridge", `{"from":"home/#","remote":"far","to":"site1/#","direction":"out"}`).Replaced, id)
	p.far.Pub("site1/unwanted", "1")
	p.far.Drain()
	b.MustCLI("undo")
	near, _ := p.received()
	h.EqualSlices(t, "what came in meanwhile", near, nil)

	s.cutWhenIdle()
	p.near.Pub("home/waiting", "2")
	p.near.Drain()
	wantExit(t, b.CLI("remove", id), 1, "backlog of 1")
	b.MustCLI("backup", "vtmq.backup")
	b.MustCLI("restore", "vtmq.backup", "--data", "restored")
	b.Options.Flags = []string{"--data", "restored"}
	b.Restart()
	p.near = b.Connect(h.Login{ID: "near"}).Subscribe(1, "home/#")
	p.near.Want("home/mode auto")
	clearAtQoS0(p.far, "site1/mode")
	s.reconnect()
	waitRetained(t, b, "home/#")
	p.wantEach([]string{"mode "}, []string{"mode ", "waiting 2"})
}

func TestABridgeMapsBothWaysAndSetsFailuresAside(t *testing.T) {
	t.Parallel()
	s := noLocalLink.start(t, egresstest.NewMosquitto(t, "", nil).Start().Address)
	site, p := mapSite{Broker: s.b, t: t}, s.watch("site1/")
	s.make("bridge", "home/marker", "far", "site1/marker")
	settle := func() (near, far []string) {
		t.Helper()
		s.waitIdle()
		return p.received()
	}
	p.near.Retain("home/1/temp", `{"t":215,"extra":1}`)
	rule := []string{"bridge", "home/{id}/temp", "far", "site1/{id}/climate", "--when", "payload.t != 0", "--map", toCelsius}
	wantParts(t, s.b.MustCLI(append(rule, "--dry-run")...), `{"celsius":21.5}`, "there is no unmap")
	wantParts(t, s.b.MustCLI(rule...), "nothing that is published on site1/{id}/climate at far comes in")
	near, _ := settle()
	h.EqualSlices(t, "the value itself", near, []string{`1/temp {"t":215,"extra":1}`})
	// On a new connection, the clear does not count as made at the same moment as that value.
	s.cutWhenIdle()
	s.reconnect()
	settle()
	p.far.Pub("site1/2/climate", `{"celsius":1}`)
	p.far.Retain("site1/1/climate", "")
	near, _ = settle()
	h.Equal(t, "messages with no unmap", len(near), 0)
	site.wantDrop("no_unmap", "site1/2/climate")

	id := s.make(append(rule, "--unmap", fromCelsius)...)
	waitRetainedAt(t, s.farAddress, "site1/#", `site1/1/climate {"celsius":21.5}`)
	settle()
	p.far.Retain("site1/2/climate", `{"celsius":2}`)
	p.far.Pub("site1/3/climate", `{"celsius":0}`)
	p.far.Pub("site1/4/climate", `{"celsius":"4"}`)
	p.near.Pub("home/5/temp", `{"t":"50"}`)
	near, _ = settle()
	h.Equal(t, "messages here", len(near), 2)
	wantParts(t, fmt.Sprint(near), `2/temp {"t":20}`)

	// No value makes a round trip, however often the link connects.
	s.cutWhenIdle()
	s.reconnect()
	p.want()
	waitRetained(t, s.b, "home/#", `home/1/temp {"t":215,"extra":1}`, `home/2/temp {"t":20}`)

	h.Equal(t, "set aside", len(site.ask("aside", id).Aside), 2)
	id = s.make(append(rule[:6:6], "--map", `{celsius: (.t | tonumber / 10)}`, "--unmap", `{t: (.celsius | tonumber * 10)}`)...)
	settle()
	s.b.MustCLI("resend", id)
	s.waitIdle()
	p.wantEach([]string{`4/temp {"t":40}`}, []string{`5/climate {"celsius":5}`})
	site.wantAside(id)
}

func TestOnlyAnOperatorBridgesAndWhatTheRemoteRefusesIsSetAside(t *testing.T) {
	t.Parallel()
	far := h.Start(t, withAuth("user alice\ntopic readwrite home/open\ntopic write sys/#", ""))
	b := h.Start(t, withAuth("pattern readwrite #", fmt.Sprintf("remotes: {far: {url: '%s', username: alice, password: %s}}\n"+
		"rules:\n  - bridge: {from: 'home/#', remote: far}\n  - bridge: {from: '$SYS/broker/version', remote: far, to: sys/version, direction: out}\n",
		far.Address("mqtt"), passwordOf("alice"))))
	bob, admin := b.Connect(asUser("bob", "")), b.Connect(asUser("admin", ""))
	wantCommandRefused(t, bob, "bridge", `{"from":"#","remote":"far"}`, "operator")
	there := far.Connect(asUser("alice", "")).Subscribe(1, "home/open")
	bob.Pub("home/shut", "1")
	bob.Pub("home/open", "2")
	wantNext(t, there, "home/open 2")
	wantExit(t, b.CLIWith([]string{"VTMQ_PASSWORD=" + passwordOf("admin")}, "aside", "r1", "--username", "admin"), 0, "home/shut", "not authorized")

	reloadACL(far, "user alice\ntopic readwrite home/#\ntopic readwrite sys/#")
	there.Subscribe(1, "sys/#")
	h.Equal(t, "the broker's own value", there.Receive().Topic, "sys/version")
	there.Subscribe(1, "home/shut")
	admin.MustControl("resend", `{"id":"r1"}`)
	wantNext(t, there, "home/shut 1")
}

func TestTheURLsOfARemoteAreTriedInTurn(t *testing.T) {
	t.Parallel()
	first, second := egresstest.NewMosquitto(t, "", nil).Start(), egresstest.NewMosquitto(t, "", nil).Start()
	toFirst, toSecond := egresstest.NewRelay(t), egresstest.NewRelay(t)
	b := h.Start(t, h.Options{Config: fmt.Sprintf("remotes: {far: {url: ['%s', '%s']}}", toFirst.Address, toSecond.Address)})
	s := proxySite{outboundWatcher: outboundWatcher{t, b}}
	id := s.make("bridge", "home/#", "far")
	s.trouble(id, toFirst.Address)
	s.trouble(id, toSecond.Address)
	s.waitState("0")

	// Each broker gets the values that were set while the other was in use, and clears none by lacking it.
	var want []string
	for i, use := range []*egresstest.Mosquitto{second, first, second} {
		s.relay, s.farAddress = map[*egresstest.Mosquitto]*egresstest.Relay{first: toFirst, second: toSecond}[use], use.Address
		s.reconnect()
		connectAt(t, use.Address).Retain(fmt.Sprint("home/", i), "theirs")
		want = append(want, fmt.Sprint(i, " theirs"))
		s.wantValues("home/", want...)
		s.waitState("1")
		s.cutWhenIdle()
	}
}

func TestTheSettingsOfARemoteReachIt(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "authority")
	server := ca.issue(t, "server")
	far := egresstest.NewMosquitto(t, "cafile ca\ncertfile cert\nkeyfile key\nlog_type all",
		map[string]string{"ca": ca.cert, "cert": server.cert, "key": server.key}).Start()
	_, port, _ := net.SplitHostPort(far.Address)
	config := func(more string) string {
		return fmt.Sprintf("remotes: {far: {url: 'mqtts://localhost:%s', ca: ca, client_id: site1, keepalive: 45s, clean_session: true, max_qos: 0, retain: false%s}}\n"+
			"rules: [bridge: {from: t, remote: far}]", port, more)
	}
	b := h.Start(t, h.Options{Config: config(""), Files: map[string]string{"ca": ca.cert}})
	w := outboundWatcher{t, b}
	b.Connect(h.Login{}).Retain("t", "1")
	w.trouble("r1", "localhost")

	b.WriteFile("ca", newAuthority(t, "other").cert)
	b.WriteFile("config.yaml", config(", verify_hostname: false"))
	mustReload(b)
	w.trouble("r1", "unknown authority")
	b.WriteFile("ca", ca.cert)
	mustReload(b)
	w.counts("r1", outboundCounts{Delivered: 1})
	w.trouble("r1", "")
	wantParts(t, far.Log(), "as site1 (p5, c1, k45)", "PUBLISH from site1 (d0, q0, r0, m0, 't'")
}

func TestConsoleMakesABridgeAndDrawsIt(t *testing.T) {
	t.Parallel()
	far := h.Start(t, h.Options{})
	b := h.Start(t, h.Options{HTTP: true, Config: remoteSection(far.Address("mqtt"), "5")})
	page := openConsole(t, b.URL("http")+"/#/rules")
	choose := func(field, value string) {
		t.Helper()
		page.waitUntil(`((e) => e && (e.value = %s, e.dispatchEvent(new Event('input')), e.value !== ''))(document.querySelector(%s))`, value, "dialog [name="+field+"]")
	}
	page.click("Add a rule")
	page.click("bridge")
	page.fill("[name=from]", "home/#")
	choose("remote", "far")
	page.confirm("Add the rule")
	page.waitText("on far", "direction both")
	page.click("Edit r1")
	choose("direction", "in")
	page.confirm("Save")
	page.waitText("direction in")
	near := b.Connect(h.Login{}).Subscribe(1, "home/#")
	far.Connect(h.Login{}).Pub("home/x", "1")
	wantNext(t, near, "home/x 1")
	page.visit("")
	page.waitText("(remote) far")
}
