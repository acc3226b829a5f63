package integration

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

var largeSample = strings.Repeat("0123456789", 70_000)

// storeSamples stores one of each kind: a rule, retained values, and a session with a queue.
func storeSamples(b *h.Broker) {
	b.Connect(h.Login{ID: "sleeper", Resume: true}).Subscribe(1, "sample/new/queued").Disconnect()
	c := b.Connect(h.Login{})
	c.MustControl("forward", `{"from":"sample/old/#","to":"sample/new/#"}`)
	c.Retain("sample/old/kept/small", "1")
	c.Retain("sample/old/kept/large", largeSample)
	c.PublishAll(h.Numbered(h.Message{Topic: "sample/old/queued", QoS: 1}, 0, 20))
	c.Disconnect()
}

// wantSamples leaves them as they are.
func wantSamples(t *testing.T, b *h.Broker) {
	t.Helper()
	c := b.Connect(h.Login{}).Subscribe(1, "sample/old/kept/small")
	c.Want("sample/old/kept/small 1")
	h.Equal(t, "the large value is whole", c.Subscribe(1, "sample/new/kept/large").Receive().Payload == largeSample, true)
	c.Disconnect()
	sleeper := b.Connect(h.Login{ID: "sleeper", Resume: true})
	for i, p := range holdBack(sleeper, 20) {
		h.Equal(t, "a queued number", p.Number(), i)
	}
	sleeper.Disconnect()
}

// sampleBackup is a single node's, with the samples.
func sampleBackup(t *testing.T) (path string) {
	t.Helper()
	single := h.Start(t, h.Options{})
	storeSamples(single)
	single.MustCLI("backup", "vtmq.backup")
	single.Stop()
	if _, err := os.Stat(single.Path("data/nats")); err == nil || strings.Contains(single.Log(), "NATS") {
		t.Error("a single node has started NATS")
	}
	return single.Path("vtmq.backup")
}

// wantSamplesInFolder runs a stopped node's own store alone, which shows what it holds.
func wantSamplesInFolder(t *testing.T, node *h.Broker) {
	t.Helper()
	node.WriteFile("config.yaml", "log_level: info\n")
	wantStartRefused(t, node, "no cluster section", "cluster.json")
	if err := os.Remove(node.Path("data/cluster.json")); err != nil {
		t.Fatal(err)
	}
	node.Start()
	wantSamples(t, node)
}

// trimmedTo is the first record that the leader has left in the log.
func trimmedTo(leader *h.Broker) (first int) {
	for _, line := range leader.LogLines("trimmed the log") {
		_, number, _ := strings.Cut(line, "first=")
		first, _ = strconv.Atoi(strings.TrimSpace(number))
	}
	return first
}

// position is how far a running node's store has followed the log, or 0 if the node cannot say.
func position(t *testing.T, node *h.Broker) int {
	t.Helper()
	view := newTestCluster(t).view(node)
	for _, n := range view.Nodes {
		if n.Name == view.Node {
			return n.Position
		}
	}
	return 0
}

// awaitFollowing returns once a node's store has all that is committed now.
func awaitFollowing(t *testing.T, node *h.Broker) {
	t.Helper()
	// The first step can be to a commit that was already made.
	for range 2 {
		before := position(t, node)
		h.Eventually(t, "a node to follow the log", func() bool { return position(t, node) > before })
	}
}

// moveStore moves all of a node's folder but its copy of the log.
func moveStore(t *testing.T, from, to string) {
	t.Helper()
	files, err := os.ReadDir(from)
	for _, file := range files {
		if err == nil && !file.IsDir() {
			err = os.Rename(filepath.Join(from, file.Name()), filepath.Join(to, file.Name()))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestClusterNodesThatLackTheStoreCopyIt(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{Config: "log_level: debug\n"}).startAll()
	leader, wiped, stale := c.roles()
	stale.Stop()
	stoppedAt := position(t, leader) + 1 // the leader notes its last commit with the next
	early := copyOfFolder(t, stale.Path("data"))
	c.start(stale)
	storeSamples(leader)
	h.Eventually(t, "the log to be trimmed", func() bool { return trimmedTo(leader) > stoppedAt+2 })
	// Until a later write, the other copies of the log may still hold its start, from which an empty node could catch up.
	trimmed := trimmedTo(leader)
	h.Eventually(t, "the log to be trimmed again", func() bool { return trimmedTo(leader) > trimmed })

	wiped.Kill()
	wipe(t, wiped)
	c.start(wiped)
	wiped.WaitLog("copying the store")
	awaitFollowing(t, wiped)

	stale.Stop()
	moveStore(t, stale.Path("data"), t.TempDir())
	moveStore(t, early, stale.Path("data"))
	c.start(stale)
	stale.WaitLog("copying the store")
	awaitFollowing(t, stale)

	// A node that has lost its store, but not its note of how far that was, must not pass for current.
	stale.Stop()
	lost := t.TempDir()
	moveStore(t, stale.Path("data"), lost)
	if err := os.Rename(filepath.Join(lost, "cluster.json"), stale.Path("data/cluster.json")); err != nil {
		t.Fatal(err)
	}
	wantExit(t, stale.CLI("restore", "any.backup"), 1, "a cluster node's folder")
	c.start(stale)
	stale.WaitLog("copying the store")
	awaitFollowing(t, stale)

	for _, node := range c.nodes {
		node.Stop()
		if strings.Contains(node.Log(), secretMark) {
			t.Error("the secret is in the log")
		}
	}
	wantSamplesInFolder(t, wiped)
	wantSamplesInFolder(t, stale)
}

func TestClusterTakesARestoredStore(t *testing.T) {
	t.Parallel()
	backup := sampleBackup(t)

	t.Run("on every node", func(t *testing.T) {
		c := prepareTestCluster(t, h.Options{})
		for _, node := range c.nodes {
			node.MustCLI("restore", backup)
		}
		_, follower, other := c.startAll().roles()
		wantSamples(t, follower)
		other.WaitLog("set aside")

		// The cluster's backup makes a single node again.
		follower.MustCLI("backup", "cluster.backup")
		single := h.Prepare(t, h.Options{})
		single.MustCLI("restore", follower.Path("cluster.backup"))
		single.Start()
		wantSamples(t, single)

		// Another broker's store cannot replace one that is in use.
		other.Stop()
		wipe(t, other)
		other.MustCLI("restore", sampleBackup(t))
		other.Launch()
		wantExit(t, h.Result{Code: other.Wait(), Stderr: other.Log()}, 1, "not this cluster's")
		wantSamples(t, follower)
	})

	t.Run("on the node that starts last", func(t *testing.T) {
		c := prepareTestCluster(t, h.Options{Config: "rules:\n  - forward: {from: 'was/#', to: 'is/#'}\n"}).startAll()
		leader, follower, last := c.roles()
		early := follower.Connect(h.Login{}).Subscribe(0, "is/#")
		last.Stop()
		wipe(t, last)
		last.MustCLI("restore", backup)
		c.start(last)
		wantSamples(t, leader)
		early.Pub("was/x", "1")
		early.Want("is/x 1")
		last.Kill()
		follower.Connect(h.Login{}).Pub("is/x", "2")
		wantSamples(t, follower)
	})
}
