package torture

import (
	"flag"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

var (
	faultCount   = flag.Int("faults", 4, "how many faults the cluster of TestClusterTorture suffers")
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
	chosen := only(faults, func(f fault) bool {
		return *faultNames == "" || slices.Contains(strings.Split(*faultNames, ","), f.name)
	})
	tr.broker = c
	c.endBurst()
	defer tr.stopActors()
	defer c.describeFailure()
	op := tr.startActors()

	devices, suffered := &devices{trial: tr, random: tr.newRandom()}, map[string]int{}
	left := *faultCount
	for f := range c.rounds(chosen) {
		for _, n := range c.nodes {
			devices.connect(n.Broker, pick(devices.random, staysAway, returnsAsNew))
		}
		leader = c.suffer(f, leader)
		devices.dropSurvivors()
		devices.comeBack(false)
		suffered[f.name]++
		if left--; left <= 0 || t.Failed() {
			break
		}
	}
	if t.Log("faults:", suffered); left > 0 && !t.Failed() {
		t.Errorf("no more of the faults %q can be made", *faultNames)
	}
	devices.comeBack(true)
	tr.conclude(op, devices, c.readLogs)
}
