package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A natsCluster has its log on a NATS in the test's process, so it starts without an election.
type natsCluster struct {
	*testCluster
	address, logDir string
	stopNATS        func()
}

// startSamplePair starts two nodes, and returns once both have the samples.
func startSamplePair(t *testing.T) (c *natsCluster, leader, follower *h.Broker) {
	t.Helper()
	c = &natsCluster{testCluster: newTestCluster(t), address: nodeAddress(t), logDir: t.TempDir()}
	c.stopNATS = startNATS(t, c.address, c.logDir)
	for i := range 2 {
		config := fmt.Sprintf("cluster: {name: n%d, nats_url: 'nats://%s', secret: %s}\n", i, c.address, clusterSecret)
		c.nodes = append(c.nodes, h.Prepare(t, h.Options{Config: config, HTTP: true}))
	}
	leader, follower = c.nodes[0], c.nodes[1]
	leader.Start()
	c.start(follower)
	storeSamples(leader)
	awaitFollowing(t, follower)
	return c, leader, follower
}

func copyOfFolder(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return copied
}

// nodeFiles lists the files in a node's data folder that match a pattern. There must be some.
func nodeFiles(t *testing.T, node *h.Broker, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(node.Path("data/" + pattern))
	if len(paths) == 0 {
		t.Fatalf("the node has no file %s", pattern)
	}
	return paths
}

func removeNodeFiles(t *testing.T, node *h.Broker, pattern string) {
	t.Helper()
	for _, path := range nodeFiles(t, node, pattern) {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
}

// changeNodeFiles changes a bit wherever the text occurs first in a file. It works on a running node too.
func changeNodeFiles(t *testing.T, node *h.Broker, pattern, text string) {
	t.Helper()
	changed := false
	for _, path := range nodeFiles(t, node, pattern) {
		data, err := os.ReadFile(path)
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			var file *os.File
			if file, err = os.OpenFile(path, os.O_WRONLY, 0); err == nil {
				_, err = file.WriteAt([]byte{text[0] ^ 4}, int64(at))
				changed = file.Close() == nil
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !changed {
		t.Fatalf("no file %s holds %q", pattern, text)
	}
}

func TestClusterFollowerNeverLeadsWithAHarmedStore(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(t *testing.T, node *h.Broker){
		"a deleted MANIFEST": func(t *testing.T, node *h.Broker) {
			node.Stop()
			removeNodeFiles(t, node, "MANIFEST")
		},
		"a truncated MANIFEST": func(t *testing.T, node *h.Broker) {
			node.Stop()
			if err := os.Truncate(node.Path("data/MANIFEST"), 16); err != nil {
				t.Fatal(err)
			}
		},
		"a lost memtable": func(t *testing.T, node *h.Broker) {
			node.Kill()
			removeNodeFiles(t, node, "*.mem")
		},
		"a changed table": func(t *testing.T, node *h.Broker) {
			node.Stop()
			changeNodeFiles(t, node, "*.sst", "sample/new/#")
		},
		"a changed value log": func(t *testing.T, node *h.Broker) {
			node.Stop()
			changeNodeFiles(t, node, "*.vlog", largeSample[:100])
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, leader, follower := startSamplePair(t)
			harm(t, follower)
			c.start(follower)
			leader.Stop()
			follower.WaitLog("msg=leading")
			wantSamples(t, follower)
		})
	}
}

func TestClusterFollowerWhoseStoreWasRolledBackCatchesUp(t *testing.T) {
	t.Parallel()
	c, leader, follower := startSamplePair(t)
	follower.Stop()
	early := copyOfFolder(t, follower.Path("data"))
	c.start(follower)
	leader.Connect(h.Login{}).Retain("late", "1")
	awaitFollowing(t, follower)
	follower.Stop()
	if err := os.Rename(follower.Path("data/cluster.json"), filepath.Join(early, "cluster.json")); err != nil {
		t.Fatal(err)
	}
	moveStore(t, follower.Path("data"), t.TempDir())
	moveStore(t, early, follower.Path("data"))

	c.start(follower)
	leader.Stop()
	follower.WaitLog("msg=leading")
	follower.Connect(h.Login{}).Subscribe(1, "late").Want("late 1")
}

func TestClusterLeaderThatFindsDamageHandsOver(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(*natsCluster, *h.Broker){
		"in a delivery": func(*natsCluster, *h.Broker) {},
		"in a copy": func(c *natsCluster, leader *h.Broker) {
			config, _ := os.ReadFile(leader.Path("config.yaml"))
			third := h.Prepare(c.t, h.Options{Config: strings.Replace(string(config), "n0", "n2", 1), HTTP: true})
			third.WriteFile("data/cluster.json", `{"log":"any","copying":true}`)
			c.nodes = append(c.nodes, third)
			third.Launch()
			leader.WaitLog("store is damaged")
			c.await(third)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, leader, follower := startSamplePair(t)
			// The first message fills the session's memory, so the second is read from the store.
			payloads := []string{largeSample, strings.Repeat("second ", 1000)}
			leader.Connect(h.Login{ID: "away", Resume: true}).Subscribe(1, "big").Disconnect()
			for _, payload := range payloads {
				leader.Connect(h.Login{}).PublishAll([]h.Message{{Topic: "big", Payload: payload, QoS: 1}})
			}
			leader.Connect(h.Login{}) // a PUBACK waits only for the log, but a CONNACK also for the leader's own disk
			changeNodeFiles(t, leader, "*.vlog", payloads[1])
			read(c, leader)

			away := follower.Connect(h.Login{ID: "away", Resume: true})
			for got := ""; got != payloads[1]; {
				if got = away.Receive().Payload; got != payloads[0] && got != payloads[1] {
					t.Fatalf("got a changed message: %.20q", got)
				}
			}
			leader.WaitLog("copying the store")
			c.await()
			nodeFiles(t, leader, "damaged/*.vlog")
		})
	}
}

func TestClusterWithEveryStoreDamagedServesNothingAndKeepsTheFiles(t *testing.T) {
	t.Parallel()
	c, first, second := startSamplePair(t)
	second.Stop()
	first.Stop()
	manifest := filepath.Join(t.TempDir(), "MANIFEST")
	if err := os.Rename(first.Path("data/MANIFEST"), manifest); err != nil {
		t.Fatal(err)
	}
	wipe(t, second)
	// With the log gone too, nothing but the damaged node can tell that the cluster is not a new one.
	c.stopNATS()
	startNATS(t, c.address, t.TempDir())
	first.Launch()
	first.WaitLog("store is damaged")
	second.Launch()
	first.WaitLog("waiting for a node that has a sound store")
	second.WaitLog("waiting for a node that has a sound store")
	for _, node := range c.nodes {
		h.EqualSlices(t, "the terms that a node led", node.LogLines("msg=leading"), nil)
	}

	first.Stop()
	if err := os.Rename(manifest, first.Path("data/MANIFEST")); err != nil {
		t.Fatal(err)
	}
	first.Launch()
	c.await(first, second)
	wantSamples(t, second)
}

// A power loss with storage.sync off can take the end of the log, and leave it in the stores.
func TestClusterWhoseLogLostItsEndGoesOnFromAStore(t *testing.T) {
	t.Parallel()
	c, leader, follower := startSamplePair(t)
	c.stopNATS()
	early := copyOfFolder(t, c.logDir)
	leader.Kill()
	follower.Kill()
	c.stopNATS = startNATS(t, c.address, c.logDir)
	c.startAll()
	leader.Connect(h.Login{}).Retain("late", "1")
	awaitFollowing(t, leader)
	awaitFollowing(t, follower)
	leader.Kill()
	follower.Kill()
	c.stopNATS()

	startNATS(t, c.address, early)
	c.startAll()
	wantSamples(t, follower)
	follower.Connect(h.Login{}).Subscribe(1, "late").Want("late 1")
}
