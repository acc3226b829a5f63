package integration

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	h "github.com/vtmq/vtmq/integration/harness"
)

// startNATS runs a server with JetStream, whose token is the cluster's secret.
func startNATS(t *testing.T, address, dir string) (stop func()) {
	t.Helper()
	host, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(portText)
	return runNATS(t, &server.Options{Host: host, Port: port, Authorization: clusterSecret, JetStream: true, StoreDir: dir})
}

func runNATS(t *testing.T, options *server.Options) (stop func()) {
	t.Helper()
	options.NoSigs, options.NoLog = true, true
	s, err := server.NewServer(options)
	if err != nil {
		t.Fatal(err)
	}
	stop = func() {
		s.Shutdown()
		s.WaitForShutdown()
	}
	t.Cleanup(stop)
	if s.Start(); !s.ReadyForConnections(h.Timeout) {
		t.Fatal("NATS did not start")
	}
	return stop
}

func TestClusterOnAnExistingNATS(t *testing.T) {
	t.Parallel()
	address, dir := nodeAddress(t), t.TempDir()
	stopNATS := startNATS(t, address, dir)
	section := func(name, secret string) string {
		return fmt.Sprintf("cluster: {name: %s, nats_url: 'nats://%s', secret: %s}\n", name, address, secret)
	}
	wantStartRefused(t, h.Prepare(t, h.Options{Config: section("stranger", "wrong")}), "connect to NATS", "uthorization")

	c := newTestCluster(t)
	for i := range 3 {
		c.nodes = append(c.nodes, h.Prepare(t, h.Options{Config: section(fmt.Sprint("n", i), clusterSecret), HTTP: true}))
	}
	leader, follower, other := c.startAll().roles()
	storeSamples(follower)
	o := c.beginFailoverLoad("kill", leader)
	o.survive("kill -9 of the leader", leader.Kill)
	o.end(leader)

	// Each outage leaves the nodes alone. After the second, NATS has lost the log, and a node's store stands in.
	for i, dir := range []string{dir, t.TempDir()} {
		awaitFollowing(t, follower)
		awaitFollowing(t, other)
		stopNATS()
		awaitHealth(t, follower, http.StatusServiceUnavailable)
		awaitHealth(t, other, http.StatusServiceUnavailable)
		stopNATS = startNATS(t, address, dir)
		for _, node := range []*h.Broker{follower, other} {
			if i == 1 {
				node.WaitLog("log is gone")
			}
			h.Eventually(t, "the rule to be back", func() bool {
				return c.view(node).Available && len(h.ParseReply(t, apiCall{command: "rules", body: "{}"}.send(t, node).body).Rules) > 0
			})
		}
		wantSamples(t, other)
	}
	c.start(leader)
	wantSamples(t, leader)
}
