package integration

import (
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	firstRules  = "rules: [forward: {from: old/#, to: new/#}]\n"
	secondRules = "rules: [copy: {from: a/#, to: b/#}]\n"
)

// busyAddress is taken until the test ends.
func busyAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func TestAStartWithoutTheConfigIsRefused(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{Config: firstRules})
	d.b.Stop()
	if err := os.Remove(d.b.Path("config.yaml")); err != nil {
		t.Fatal(err)
	}
	wantStartRefused(t, d.b, "no config.yaml", "forward old/# to new/#", "--config FILE", "rules: []")
	d.b.WriteFile("config.yaml", "\n")
	wantStartRefused(t, d.b, "the file is empty")

	d.b.WriteFile("config.yaml", firstRules)
	d.b.Start()
	d.wantRules("r1")
	d.b.WriteFile("config.yaml", "rules: []")
	d.b.Restart()
	d.wantRules()
}

func TestAFailedStartChangesNothing(t *testing.T) {
	t.Parallel()
	busy, twice := busyAddress(t), nodeAddress(t)
	failures := []struct {
		config, cause string
		flags         []string
	}{
		{secondRules, "in use", []string{"--listen", busy}},
		{secondRules, "HTTP port", []string{"--http", busy}},
		{secondRules, "in use", []string{"--http", twice, "--listen", twice}},
		{secondRules + "remotes: {far: {url: 'mqtts://127.0.0.1:1', ca: config.yaml}}", "far", nil},
		{"rules: [forward: {from: a, to: b}, forward: {from: b, to: a}]", "loop", nil},
	}
	d := &operatorAPI{t: t, b: h.Prepare(t, h.Options{})}
	failEachWay := func() {
		for _, f := range failures {
			d.b.WriteFile("config.yaml", f.config)
			d.b.Options.Flags = f.flags
			wantStartRefused(t, d.b, f.cause)
		}
		d.b.WriteFile("config.yaml", firstRules)
		d.b.Options.Flags = nil
	}
	failEachWay()
	if _, err := os.Stat(d.b.Path("data")); err == nil {
		t.Error("a failed start has made a store")
	}

	d.b.Start()
	d.forward("x", "y")
	d.b.Stop()
	d.b.WriteFile("config.yaml", "rules: [forward: {from: y, to: x}]")
	wantStartRefused(t, d.b, "config.yaml:1", "loop")
	failEachWay()
	d.b.Start()
	d.wantRules("r1", "r2")
	h.Equal(t, "changes", len(d.do("history", "").History), 2)
}

func TestAFailedStartOfANodeLeavesTheClustersRules(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{Config: firstRules}).startAll()
	leader, node, _ := c.roles()
	node.Stop()
	c.configure(c.index(node), secondRules, "")
	node.Options.Flags = []string{"--listen", busyAddress(t)}
	wantStartRefused(t, node, "in use")
	rules := leader.MustCLI("rules")
	if !strings.Contains(rules, "old/#") || strings.Contains(rules, "a/#") {
		t.Errorf("the rules are:\n%s", rules)
	}
}

func TestANodeThatLosesItsPortWhileJoiningGivesNoRules(t *testing.T) {
	t.Parallel()
	c, address := prepareTestCluster(t, h.Options{}), nodeAddress(t)
	node, others := c.nodes[0], c.nodes[1:]
	c.configure(0, secondRules, "")
	node.Options.Listen = []string{address}
	node.Launch()
	h.Eventually(t, "the node to open its store", func() bool {
		_, err := os.Stat(node.Path("data"))
		return err == nil
	})
	taken, err := net.Listen("tcp", address)
	if err != nil {
		t.Skip("the node gave up waiting for its cluster before its port could be taken")
	}
	defer taken.Close()
	for _, other := range others {
		other.Launch()
	}
	h.Equal(t, "the node is ready", node.AwaitReady(), false)
	wantParts(t, node.Log(), "in use")
	h.Equal(t, "another is ready", others[0].AwaitReady(), true)
	awaitHealth(t, others[0], http.StatusOK)
	h.Equal(t, "rules", len(h.ParseReply(t, others[0].MustCLI("rules", "--json")).Rules), 0)
}

func TestTheImageTrustsAuthoritiesAndTheUnitKeepsRestarting(t *testing.T) {
	t.Parallel()
	section := func(path, from, to string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		_, rest, _ := strings.Cut(string(text), from)
		inside, _, _ := strings.Cut(rest, to)
		return inside
	}
	// This is where Go looks first on Linux. systemd ignores the limit in any other section.
	wantParts(t, section("../Dockerfile", "FROM scratch", "ENTRYPOINT"), " /etc/ssl/certs/ca-certificates.crt\n")
	wantParts(t, section("../packaging/vtmq.service", "[Unit]", "[Service]"), "\nStartLimitIntervalSec=0\n")
}
