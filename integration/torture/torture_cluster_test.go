package torture

import (
	"flag"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

var (
	faultCount   = flag.Int("faults", 3, "how many faults the cluster of TestClusterTorture suffers")
	faultNames   = flag.String("only", "", "the kinds of fault, with commas between them, if not all")
	clusterSize  = flag.Int("nodes", 3, "how many nodes that cluster starts with")
	externalNATS = flag.Bool("nats", false, "give that cluster an external NATS of three servers")
)

func TestClusterTorture(t *testing.T) {
	if h.BuiltWith("-tags", "noeventloop") {
		t.Skip("how a node reads its sockets has no bearing on its cluster")
	}
	t.Logf("-seed %d -faults %d -nodes %d -nats=%t", *seed, *faultCount, *clusterSize, *externalNATS)
	tr := newTrial(t)
	c := tr.startCluster(*clusterSize, *externalNATS, tr.config(), tr.hookAddress, tr.remote.broker.Address("mqtt"))
	leader := c.awaitHealth()
	round := only(faults, func(f fault) bool {
		return (c.network != nil || !f.needsNamespaces) && (*faultNames == "" || slices.Contains(strings.Split(*faultNames, ","), f.name))
	})
	if len(round) == 0 {
		t.Fatalf("none of the faults %q can be made here", *faultNames)
	}
	tr.broker = c
	tr.slowdown.Store(clusterSlowdown)
	defer tr.stopActors()
	op := tr.startActors()

	devices, suffered := &devices{trial: tr, random: tr.newRandom()}, map[string]int{}
	for i := 0; i < *faultCount && !t.Failed(); i++ {
		if i > 0 && i%len(round) == 0 {
			c.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
		f := round[i%len(round)]
		for _, n := range c.nodes {
			devices.connect(n.Broker, pick(devices.random, staysAway, returnsAsNew))
		}
		leader = c.suffer(f, leader)
		devices.dropSurvivors()
		devices.comeBack(false)
		suffered[f.name]++
	}
	t.Log("faults:", suffered)
	devices.comeBack(true)
	tr.conclude(op, devices, c.readLogs)
	if t.Failed() {
		c.readLogs()
		tr.ledger.write(func(tick) { t.Logf("ticks are microseconds since %v%s", tr.ledger.began, tr.ledger.describeOutages()) })
	}
}
