package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// prepareNode is for a node that knows only some peers, or none.
func (c *testCluster) prepareNode(name string, peers ...string) (node *h.Broker, listen string) {
	c.t.Helper()
	listen = nodeAddress(c.t)
	return h.Prepare(c.t, h.Options{HTTP: true, Config: h.ClusterSection{Name: name, Listen: listen, Peers: peers}.String()}), listen
}

// add prepares the cluster's next node.
func (c *testCluster) add(peers ...string) *h.Broker {
	c.t.Helper()
	node, listen := c.prepareNode(fmt.Sprint("n", len(c.nodes)), peers...)
	c.nodes, c.listen, c.peers = append(c.nodes, node), append(c.listen, listen), append(c.peers, peers)
	return node
}

// awaitSize waits until a node sees a healthy cluster of that size, with as many copies of its log.
func (c *testCluster) awaitSize(node *h.Broker, size int) {
	c.t.Helper()
	h.Eventually(c.t, fmt.Sprint("a healthy cluster of ", size), func() bool {
		view := c.view(node)
		return view.Healthy && view.Size == size && view.Copies == size && len(view.Nodes) == size
	})
}

func (c *testCluster) awaitState(asked, node *h.Broker, state string) {
	c.t.Helper()
	h.Eventually(c.t, c.name(node)+" to be "+state, func() bool {
		for _, n := range c.view(asked).Nodes {
			if n.Name == c.name(node) {
				return n.State == state
			}
		}
		return false
	})
}

func (c *testCluster) leader(asked *h.Broker) *h.Broker {
	c.t.Helper()
	at := -1
	h.Eventually(c.t, "a leader", func() bool {
		name := c.view(asked).Leader
		at = slices.IndexFunc(c.nodes, func(node *h.Broker) bool { return c.name(node) == name })
		return at >= 0
	})
	return c.nodes[at]
}

func TestClusterGrowsShrinksAndRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	storeSamples(c.nodes[0])
	o := c.beginRoamingLoad()

	c.start(c.add(c.listen[0]), c.add(c.listen[1]))
	c.awaitSize(c.nodes[0], 5)
	o.roamers[0].move(c.nodes[3])
	o.roamers[1].move(c.nodes[4])
	o.awaitProgress()
	sixth, _ := c.prepareNode("n5", c.listen[4])
	wantStartRefused(t, sixth, "has 5 members")

	// Two founders go, the leader while it runs and another when it is dead.
	leader := c.leader(c.nodes[0])
	dead, rest := c.without(leader)[0], c.without(leader)[1:]
	wantExit(t, rest[0].CLI("cluster", "--remove", c.name(leader)), 0, "size of 4", "drained first")
	o.evacuate(leader, rest[0])
	h.Equal(t, "the exit code of a node that is removed", leader.Wait(), 0)
	c.awaitSize(rest[0], 4)
	o.awaitProgress()
	dead.Kill()
	o.evacuate(dead, rest[0])
	c.awaitState(rest[0], dead, "down")
	rest[0].MustCLI("cluster", "--remove", c.name(dead))
	c.awaitSize(rest[0], 3)
	o.awaitProgress()
	for _, removed := range []*h.Broker{leader, dead} {
		removed.Launch()
		wantExit(t, h.Result{Code: removed.Wait(), Stderr: removed.Log()}, 1, "was removed")
	}

	for i, node := range rest {
		next := rest[(i+1)%len(rest)]
		next.MustCLI("cluster", "--drain", c.name(node))
		o.evacuate(node, next)
		c.awaitState(next, node, "drained")
		node.Restart()
		c.awaitSize(node, 3)
		o.awaitProgress()
	}
	o.end()
	wantSamples(t, rest[2])
}

func TestASingleNodeBecomesTheFirstOfACluster(t *testing.T) {
	t.Parallel()
	const rcServerUnavailable = 0x88
	c := newTestCluster(t)
	first := c.add()
	first.WriteFile("config.yaml", "log_level: info\n")
	first.Start()
	storeSamples(first)
	c.configure(0, "", "")
	first.Restart()
	wantSamples(t, first)
	c.awaitSize(first, 1)
	wantExit(t, first.CLI("cluster", "--remove", "n0"), 1, "last member")
	wantExit(t, first.CLI("cluster", "--drain", "n0"), 1, "no other node")

	second, third := c.add(c.listen[0]), c.add(c.listen[0])
	c.start(second, third).awaitSize(first, 3)
	wantSamples(t, third)
	twin, _ := c.prepareNode("n1", c.listen[2])
	wantStartRefused(t, twin, "the name n1 is in use")
	wantExit(t, first.CLI("cluster", "--remove", "n7"), 1, `unknown node "n7"`)
	wantExit(t, first.CLI("cluster", "--remove", "n1", "--drain", "n2"), 1, "only one of")
	wantExit(t, first.CLI("cluster", "--remove", "n1", "--dry-run"), 0, "size of 2", "nothing was changed")
	wantExit(t, first.CLI("cluster", "--drain", "n1", "--dry-run"), 0, "nothing was changed")
	h.Equal(t, "healthy after dry runs", c.view(first).Healthy, true)

	// A drain hands the lead over, and moves a client without its will, unless it does not come back.
	will := func(id string) h.Login {
		return h.Login{ID: id, Resume: true, Will: &h.Message{Topic: "wills", Payload: id, QoS: 1}}
	}
	observer, returning, lost := second.Connect(h.Login{}).Subscribe(1, "wills"), first.Connect(will("returning")), first.Connect(will("lost"))
	first.Connect(h.Login{}).MustControl("cluster", `{"drain":"n0"}`)
	h.Equal(t, "/healthz of a draining node", httpGet(t, first, "/healthz").status, http.StatusServiceUnavailable)
	wantConnack(t, first, h.Login{}, rcServerUnavailable)
	wantReason(t, "a client of the draining node", returning.WaitClosed(), rcServerUnavailable)
	h.Equal(t, "session present", third.Connect(will("returning")).Connack.SessionPresent, true)
	lost.WaitClosed()
	c.awaitState(second, first, "drained")
	h.Equal(t, "the will", observer.Receive().Payload, "lost")
	observer.Want()
	h.Equal(t, "resuming over HTTP", apiCall{command: "cluster", body: `{"resume":"n0"}`}.send(t, first).status, http.StatusOK)
	awaitHealth(t, first, http.StatusOK)
	c.awaitState(second, first, "follower")

	// The leader reports for the broker, and every node for its own connections.
	leader := c.leader(first)
	h.Contains(t, "the leader's metrics", httpGet(t, leader, "/metrics").body, "vtmq_cluster_leader 1", "vtmq_rules 1", `vtmq_cluster_nodes{state="follower"} 2`)
	first.Connect(h.Login{})
	h.Eventually(t, "a follower to count its own client", func() bool {
		return strings.Contains(httpGet(t, first, "/metrics").body, "vtmq_clients_connected 1\n")
	})

	// Nodes that start while a member is down list it, and keep the majority that they have.
	for _, node := range c.nodes {
		node.Kill()
	}
	c.configure(2, "limits: {max_queue: 5000}\n", "")
	second.Launch()
	third.Start()
	second.AwaitReady()
	c.awaitState(second, first, "down")
	for _, node := range c.without(first) {
		if node != c.leader(second) {
			c.awaitState(second, node, "follower")
		}
	}
	wantExit(t, second.CLI("cluster"), 0, "2 of 3 nodes are up", "differs from the leader", "in limits")
	second.WaitLog("config differs", "node=n2", "differs=limits")
	wantExit(t, second.CLI("cluster", "--remove", "n2"), 1, "no majority")

	// A name that has been removed can join again at once.
	second.MustCLI("cluster", "--remove", "n0")
	c.awaitSize(second, 2)
	first.Wipe()
	c.peers[0] = c.listen[1:2]
	c.configure(0, "", "")
	c.start(first).awaitSize(first, 3)
	wantSamples(t, first)

	second.Kill()
	third.Kill()
	awaitHealth(t, first, http.StatusServiceUnavailable)
	metrics := httpGet(t, first, "/metrics").body
	h.Contains(t, "the metrics of a node that is cut off", metrics, "vtmq_cluster_has_leader 0", "vtmq_connections_total 2")
	h.Equal(t, "it gives a number of sessions", strings.Contains(metrics, "vtmq_sessions"), false)
}
