package integration

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A nodeRelay carries one node's links to another. Cut, it swallows all and closes nothing, as a broken network does.
type nodeRelay struct {
	from, to *h.Broker
	cuts     atomic.Int32 // odd while it is cut
}

func (r *nodeRelay) serve(t *testing.T, target string) (address string) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			go r.carry(near, target)
		}
	}()
	return l.Addr().String()
}

// carry ends when both nodes have closed their ends, at the latest with their processes.
func (r *nodeRelay) carry(near net.Conn, target string) {
	defer near.Close()
	began := r.cuts.Load()
	if began%2 == 1 {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	var both sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
		both.Go(func() {
			buffer := make([]byte, 32<<10)
			for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
				if r.cuts.Load() == began {
					_, _ = to.Write(buffer[:n]) // the other direction notices
				}
			}
			if r.cuts.Load() == began {
				to.Close()
			}
		})
	}
	both.Wait()
}

// startRelayed returns a cluster, and a function that cuts a node off and, called again, lets it back.
func startRelayed(t *testing.T, options h.Options) (c *testCluster, toggle func(*h.Broker)) {
	t.Helper()
	c = prepareTestCluster(t, options)
	var relays []*nodeRelay
	for i, from := range c.nodes {
		c.peers[i] = nil
		for _, to := range c.without(from) {
			r := &nodeRelay{from: from, to: to}
			relays, c.peers[i] = append(relays, r), append(c.peers[i], r.serve(t, c.listen[c.index(to)]))
		}
		c.configure(i, options.Config, "")
	}
	return c.startAll(), func(node *h.Broker) {
		for _, r := range relays {
			if r.from == node || r.to == node {
				r.cuts.Add(1)
			}
		}
	}
}

func TestClusterPartitionAndHealing(t *testing.T) {
	t.Parallel()
	const rcServerUnavailable = 0x88
	c, toggle := startRelayed(t, h.Options{Config: "rules:\n  - forward: {from: 'was/#', to: 'is/#'}\n"})
	storeSamples(c.nodes[0])
	for _, side := range []string{"follower", "leader"} {
		cutOff, follower, major := c.roles()
		if side == "follower" {
			cutOff = follower
		}
		local := cutOff.Connect(h.Login{}).Subscribe(0, "is/#")
		kept := cutOff.Connect(h.Login{ID: side + "-kept", Resume: true}).Subscribe(1, side+"/kept")

		o := c.beginFailoverLoad(side, cutOff)
		o.survive("a partition with the "+side+" alone", func() { toggle(cutOff) })
		cutOff.WaitLog("cut off from its cluster")
		awaitHealth(t, cutOff, http.StatusServiceUnavailable)
		awaitHealth(t, major, http.StatusOK)

		wantReason(t, "a clean session", local.WaitClosed(), rcServerUnavailable)
		wantReason(t, "a persistent session", kept.WaitClosed(), rcServerUnavailable)
		wantConnack(t, cutOff, h.Login{}, rcServerUnavailable)
		wantExit(t, cutOff.CLI("cluster"), 1, "cut off from its cluster")
		answer := apiCall{command: "status", body: "{}"}.send(t, cutOff)
		h.Equal(t, "the console's status", answer.status, http.StatusServiceUnavailable)
		h.Equal(t, "it says why", strings.Contains(answer.body, "cut off from its cluster"), true)
		mustReload(cutOff)

		writer := major.Connect(h.Login{})
		writer.Pub(side+"/kept", "meanwhile")
		writer.MustControl("forward", `{"from":"`+side+`/later","to":"is/later"}`)
		kept = major.Connect(h.Login{ID: side + "-kept", Resume: true})
		kept.Want(side + "/kept meanwhile")

		// The client that has moved must not lose its session to the connection that it had on the node that is back.
		toggle(cutOff)
		c.await()
		local = cutOff.Connect(h.Login{}).Subscribe(1, "is/#")
		writer.Pub(side+"/later", "healed")
		local.Want("is/later healed")
		local.Pub(side+"/kept", "healed")
		kept.Want(side + "/kept healed")
		o.end(cutOff)
	}
	wantSamples(t, c.nodes[1])
}
