package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

const clusterSecret = secretMark + "-of-the-cluster"

var (
	nodePortsBase = rand.IntN(10_000)
	nodePortsUsed atomic.Int32
)

// nodeAddress is free, and lies below the ports that the system hands out, so it stays free while its node is down.
func nodeAddress(t *testing.T) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 20_000+(nodePortsBase+int(nodePortsUsed.Add(1)))%10_000)
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// A testCluster is a cluster of three nodes, named n0, n1 and n2.
type testCluster struct {
	t      *testing.T
	nodes  []*h.Broker
	listen []string
	// peers are the addresses that each node dials.
	peers [][]string
	// operator logs in to the HTTP port, if the cluster has logins.
	operator string
	// pace keeps those who wait for the cluster from taking its processor.
	pace <-chan time.Time
}

func newTestCluster(t *testing.T) *testCluster {
	return &testCluster{t: t, pace: time.Tick(150 * time.Millisecond)}
}

// prepareTestCluster gives each node the options, and a cluster section after their config.
func prepareTestCluster(t *testing.T, options h.Options) *testCluster {
	t.Helper()
	c := newTestCluster(t)
	c.listen = []string{nodeAddress(t), nodeAddress(t), nodeAddress(t)}
	options.HTTP = true
	for i := range c.listen {
		c.nodes, c.peers = append(c.nodes, h.Prepare(t, options)), append(c.peers, c.listen)
		c.configure(i, options.Config, "")
	}
	return c
}

// configure writes a node's config. The keys are added to its cluster section.
func (c *testCluster) configure(i int, config, keys string) {
	c.t.Helper()
	c.nodes[i].WriteFile("config.yaml", fmt.Sprintf("%scluster: {name: n%d, listen: '%s', peers: ['%s'], secret: %s, %s}\n",
		config, i, c.listen[i], strings.Join(c.peers[i], "', '"), clusterSecret, keys))
}

// start starts nodes together, and waits until the whole cluster is healthy.
func (c *testCluster) start(nodes ...*h.Broker) *testCluster {
	c.t.Helper()
	for _, node := range nodes {
		node.Launch()
	}
	return c.await(nodes...)
}

func (c *testCluster) startAll() *testCluster {
	c.t.Helper()
	return c.start(c.nodes...)
}

// await is the second half of start.
func (c *testCluster) await(launched ...*h.Broker) *testCluster {
	c.t.Helper()
	for _, node := range launched {
		if !node.AwaitReady() {
			c.t.Fatalf("a node did not start:\n%s", node.Log())
		}
	}
	for _, node := range c.nodes {
		h.Eventually(c.t, "a healthy cluster", func() bool { return c.view(node).Healthy })
	}
	return c
}

type clusterView struct {
	Node, Leader       string
	Available, Healthy bool
	Nodes              []struct {
		Name, State      string
		Position, Behind int
	}
}

// view is empty while the node has no leader to ask.
func (c *testCluster) view(node *h.Broker) clusterView {
	c.t.Helper()
	<-c.pace
	var reply struct{ Cluster clusterView }
	answer := apiCall{command: "cluster", body: "{}", user: c.operator}.send(c.t, node)
	if err := json.Unmarshal([]byte(answer.body), &reply); err != nil {
		c.t.Fatalf("%v: %s", err, answer.body)
	}
	return reply.Cluster
}

// roles needs a healthy cluster.
func (c *testCluster) roles() (leader, follower, other *h.Broker) {
	c.t.Helper()
	at := -1
	h.Eventually(c.t, "a leader", func() bool {
		at = slices.Index([]string{"n0", "n1", "n2"}, c.view(c.nodes[0]).Leader)
		return at >= 0
	})
	return c.nodes[at], c.nodes[(at+1)%3], c.nodes[(at+2)%3]
}

func (c *testCluster) index(node *h.Broker) int { return slices.Index(c.nodes, node) }

func (c *testCluster) name(node *h.Broker) string { return fmt.Sprint("n", c.index(node)) }

func (c *testCluster) without(node *h.Broker) []*h.Broker {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *h.Broker) bool { return other == node })
}

func awaitHealth(t *testing.T, node *h.Broker, status int) {
	t.Helper()
	pace := time.Tick(150 * time.Millisecond)
	h.Eventually(t, "/healthz to be "+http.StatusText(status), func() bool {
		<-pace
		return httpGet(t, node, "/healthz").status == status
	})
}

func wipe(t *testing.T, node *h.Broker) {
	t.Helper()
	if err := os.RemoveAll(node.Path("data")); err != nil {
		t.Fatal(err)
	}
}
