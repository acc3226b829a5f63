package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

const clusterSecret = h.ClusterSecret

func nodeAddress(t *testing.T) string { return h.NodeAddress(t) }

// A testCluster is a cluster of three nodes, named n0, n1 and n2.
type testCluster struct {
	t      *testing.T
	nodes  []*h.Broker
	listen []string
	// peers are the addresses that each node dials.
	peers [][]string
	// operator logs in to the HTTP port, if the cluster has logins.
	operator string
}

func newTestCluster(t *testing.T) *testCluster { return &testCluster{t: t} }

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
	c.nodes[i].WriteFile("config.yaml", config+h.ClusterSection{Name: fmt.Sprint("n", i), Listen: c.listen[i], Peers: c.peers[i], Keys: keys}.String())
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
	h.AwaitCluster(c.login(), c.nodes, launched...)
	return c
}

func (c *testCluster) login() h.Login {
	return h.Login{User: c.operator, Password: passwordOf(c.operator)}
}

func (c *testCluster) view(node *h.Broker) h.ClusterView {
	c.t.Helper()
	return node.ClusterView(c.login())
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
	node.Wipe()
}
