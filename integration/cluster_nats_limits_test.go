package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	h "github.com/vtmq/vtmq/integration/harness"
)

// limitedNATS is the config of a NATS whose login has only the rights that the manual names.
const limitedNATS = `listen: %q, max_payload: %s, jetstream {store_dir: %q}
accounts {brokers {
  jetstream {max_bytes_required: true, max_file: %s}
  users [{user: vtmq, password: %q, permissions {publish: [%s], subscribe: ["vtmq.>", "_INBOX.>"]}}]
}}`

func TestClusterOnALimitedNATS(t *testing.T) {
	t.Parallel()
	const rights = `"vtmq.>", "_INBOX.>", "$JS.API.>"`
	address, dir, stop := nodeAddress(t), t.TempDir(), func() {}
	restartNATS := func(maxPayload, maxFile, password, rights string) {
		stop()
		path := filepath.Join(dir, "nats.conf")
		if err := os.WriteFile(path, fmt.Appendf(nil, limitedNATS, address, maxPayload, dir, maxFile, password, rights), 0o600); err != nil {
			t.Fatal(err)
		}
		options, err := server.ProcessConfigFile(path)
		if err != nil {
			t.Fatal(err)
		}
		stop = runNATS(t, options)
	}
	c := newTestCluster(t)
	prepare := func(name string) *h.Broker {
		return h.Prepare(t, h.Options{HTTP: true, Config: h.ClusterSection{Name: name, NATSURL: "nats://vtmq:right@" + address}.String()})
	}
	c.nodes = []*h.Broker{prepare("n0"), prepare("n1")}
	leader, follower := c.nodes[0], c.nodes[1]

	restartNATS("8KB", "200MB", "right", rights)
	wantStartRefused(t, leader, "max_payload", "at least")
	restartNATS("256KB", "10MB", "right", rights)
	wantStartRefused(t, leader, "limits of the NATS account", "at least")
	restartNATS("256KB", "200MB", "right", `"vtmq.>", "_INBOX.>"`)
	leader.Launch()
	leader.WaitLog("NATS has denied a subject", "$JS.API.>")
	restartNATS("256KB", "200MB", "right", rights)
	leader.AwaitReady()
	awaitHealth(t, leader, http.StatusOK)
	c.start(follower)
	storeSamples(follower) // one of them is larger than max_payload
	wantSamples(t, follower)
	wantStartRefused(t, prepare("n1"), "the name n1 is in use")

	// By the time that a node is cut off, it has been refused many times.
	restartNATS("256KB", "200MB", "changed", rights)
	follower.WaitLog("NATS refuses this node's login")
	follower.WaitLog("cut off from its cluster")
	restartNATS("256KB", "200MB", "right", rights)
	c.await()
	wantSamples(t, follower)

	leader.MustCLI("cluster", "--remove", "n1")
	h.Equal(t, "the exit code of a node that is removed", follower.Wait(), 0)
	h.Eventually(t, "a healthy cluster of one", func() bool {
		return strings.Contains(leader.CLI("cluster").Stdout, "1 of 1 nodes are up, as n0 sees it; healthy")
	})
}
