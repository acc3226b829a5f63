package integration

import (
	"net"
	"net/http"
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
	const rcServerUnavailable, rcTakenOver = 0x88, 0x8E
	c, toggle := startRelayed(t, h.Options{Config: "rules:\n  - forward: {from: 'was/#', to: 'is/#'}\n"})
	storeSamples(c.nodes[0])
	for _, side := range []string{"follower", "leader"} {
		cutOff, follower, major := c.roles()
		if side == "follower" {
			cutOff = follower
		}
		local := cutOff.Connect(h.Login{}).Subscribe(0, "is/#")
		promised := cutOff.Connect(h.Login{}).Subscribe(1, "unused")
		byRule := cutOff.Connect(h.Login{ID: side + "-by-rule"}).Subscribe(0, "is/unused")
		major.MustCLI("subscribe", "--client", side+"-by-rule", "--topic", "unused", "--as", "is/unused")
		kept := cutOff.Connect(h.Login{ID: side + "-kept", Resume: true}).Subscribe(1, side+"/kept")

		o := c.beginFailoverLoad(side, cutOff)
		o.survive("a partition with the "+side+" alone", func() { toggle(cutOff) })
		cutOff.WaitLog("no majority")
		awaitHealth(t, cutOff, http.StatusServiceUnavailable)
		awaitHealth(t, major, http.StatusOK)

		newcomer := cutOff.Connect(h.Login{})
		newcomer.MustPublish(h.Message{Topic: "was/x", Payload: "alone", Retain: true})
		h.Equal(t, "QoS 0 under the last rules", local.Receive().Line(), "is/x alone")
		wantPuback(t, newcomer, "is/x", rcQuotaExceeded)
		wantCommandRefused(t, newcomer, "forward", `{"from":"a","to":"b"}`, "majority")
		wantConnack(t, cutOff, h.Login{ID: "stored", Resume: true}, rcServerUnavailable)
		wantExit(t, cutOff.CLI("cluster"), 0, "isolated", "down", "unavailable")
		mustReload(cutOff)

		// A client that gives the isolated node up must not lose its new session to the connection that it left there.
		stale := cutOff.Connect(h.Login{ID: side + "-roamer"})
		roamer := major.Connect(h.Login{ID: side + "-roamer", Resume: true}).Subscribe(1, side+"/kept")
		writer := major.Connect(h.Login{})
		writer.Pub(side+"/kept", "meanwhile")
		writer.MustControl("forward", `{"from":"`+side+`/later","to":"is/later"}`)

		toggle(cutOff)
		c.await()
		wantReason(t, "a client whose QoS 1 session has ended", promised.WaitClosed(), rcServerUnavailable)
		wantReason(t, "a client that a rule subscribes", byRule.WaitClosed(), rcServerUnavailable)
		wantReason(t, "the connection that was left", stale.WaitClosed(), rcTakenOver)
		roamer.Want(side + "/kept meanwhile")
		kept.Want(side + "/kept meanwhile")
		local.Pub("ping", "")
		newcomer.Pub(side+"/later", "healed")
		local.Want("is/later healed")
		writer.Subscribe(1, "is/x").Want()
		o.end(cutOff)
	}
	wantSamples(t, c.nodes[1])
}
