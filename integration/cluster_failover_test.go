package integration

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestClusterSurvivesEachNodeBeingKilled(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, other := c.roles()
	for _, victim := range []*h.Broker{follower, leader, other} {
		leader, _, _ := c.roles()
		o := c.beginFailoverLoad("kill-"+c.name(victim), victim)
		o.survive(fmt.Sprintf("kill -9 of %s, with %s leading", c.name(victim), c.name(leader)), victim.Kill)
		o.end(victim)
		c.start(victim)
	}
}

func TestClusterSurvivesARollingRestartAndAnOutageOfAll(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, other := c.roles()
	for _, victim := range []*h.Broker{leader, follower, other} {
		o := c.beginFailoverLoad("stop-"+c.name(victim), victim)
		o.survive("SIGTERM of "+c.name(victim), victim.Stop)
		c.start(victim)
		o.end(victim)
	}

	_, follower, other = c.roles()
	storeSamples(follower)
	other.Connect(h.Login{Will: &h.Message{Topic: "last/words", Payload: "gone", QoS: 1, Retain: true}})
	for _, node := range c.nodes {
		node.Signal(syscall.SIGKILL)
	}
	for _, node := range c.nodes {
		node.Kill()
	}
	c.startAll()
	wantSamples(t, other)
	h.Equal(t, "the will", follower.Connect(h.Login{}).Subscribe(1, "last/#").Receive().Line(), "last/words gone")
}

func TestClusterGoesOnWithoutAFrozenLeader(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, _ := c.roles()
	listener := leader.Connect(h.Login{}).Subscribe(0, "news")
	o := c.beginFailoverLoad("freeze", leader)
	o.survive("SIGSTOP of the leader", func() { h.Freeze(t, leader.PID()) })
	leader.Signal(syscall.SIGCONT)
	leader.WaitLog("no longer the leader")
	c.await()
	o.end(leader)

	// It was promised nothing, so its connection goes on in a new session, unless its node was long in finding the others.
	if len(leader.LogLines("cut off from its cluster")) > 0 {
		listener.WaitClosed()
		return
	}
	listener.Pub("ping", "")
	follower.Connect(h.Login{}).Pub("news", "thawed")
	listener.Want("news thawed")
}

func TestClusterMovesItsWaysOutAndItsPoolsToANewLeader(t *testing.T) {
	t.Parallel()
	hook, far := egresstest.NewWebhook(t, egresstest.Status(http.StatusOK)), h.Start(t, h.Options{})
	line := egresstest.NewRelay(t).ConnectTo(far.Address("mqtt"))
	c := prepareTestCluster(t, h.Options{Config: remoteSection(line.Address, "5")}).startAll()
	leader, follower, other := c.roles()
	w, farReader := outboundWatcher{t, follower}, far.Connect(h.Login{}).Subscribe(1, "out/#")
	push, proxy := w.make("push", "out/#", hook.URL), w.make("proxy", "out/#", "far")
	publisher := other.Connect(h.Login{})
	w.make("bridge", "home/#", "far")
	shared := bridgedPair{t, follower.Connect(h.Login{}).Subscribe(1, "home/#"), far.Connect(h.Login{}).Subscribe(1, "home/#"), "home/"}
	shared.far.Retain("home/old", "1")
	shared.want("old 1")
	h.Eventually(t, "the bridge to be idle", line.Settled)
	publisher.Pub("out/x", "0")
	w.counts(push, outboundCounts{Delivered: 1})
	w.counts(proxy, outboundCounts{Delivered: 1})
	h.EqualSlices(t, "requests, from one node", hook.Bodies(1), []string{"0"})
	farReader.Want("out/x 0")

	hook.Answer(egresstest.Status(http.StatusServiceUnavailable))
	line.Cut()
	publisher.Pub("out/x", "1")

	// What a member on the leader has not acknowledged goes to one on a survivor.
	doomed := leader.Connect(h.Login{ID: "doomed"}).Subscribe(1, "$share/g/jobs")
	publisher.Pub("jobs", "held")
	doomed.Expect(h.PUBLISH)
	member := follower.Connect(h.Login{}).Subscribe(1, "$share/g/jobs")
	// A subscription keeps its settings, and a client of 3.1.1 its connection.
	picky, old := other.Connect(h.Login{}), follower.Connect(h.Login{Version: h.V311}).Subscribe(1, "level")
	picky.TrySubscribe(1, h.Props{h.User("when", "payload > 5"), h.SubscriptionID.Int(7)}, "level")

	clearAtQoS0(shared.far, "home/old")
	shared.near.Pub("home/new", "2")
	shared.near.Want("home/new 2")
	shared.near.Retain("sync", ".") // so that its acknowledgement is stored

	leader.Kill()
	publisher.Pub("out/x", "2")
	hook.Answer(egresstest.Status(http.StatusOK))
	line.ConnectTo(far.Address("mqtt"))
	h.Eventually(t, "the push to finish", func() bool { return slices.Contains(hook.Bodies(1), "2") })
	h.EqualSlices(t, "requests", slices.Compact(hook.Bodies(1)), []string{"0", "1", "2"})
	h.Equal(t, "what the remote got", fmt.Sprint(slices.Compact(h.Lines(farReader.ReceiveUntil("2")))), "[out/x 1]")
	waitRetained(t, follower, "home/#")
	waitRetained(t, follower, bridgeState("far"), bridgeState("far")+" 1")
	shared.wantEach([]string{"old "}, []string{"old ", "new 2"})
	h.Equal(t, "the job", member.Receive().Payload, "held")
	publisher.Pub("level", "3")
	publisher.Pub("level", "9")
	got := picky.Receive()
	h.Equal(t, "the level, and its subscription", fmt.Sprint(got.Payload, " ", got.Props.Number(h.SubscriptionID)), "9 7")
	old.Want("level 3", "level 9")
}
