package torture

import (
	"fmt"
	"slices"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// This file has the faults that an operator makes on purpose: joins, removals and drains.

const fewestNodes, mostNodes = 3, 5

func (c *cluster) canGrow() bool   { return len(c.nodes) < mostNodes }
func (c *cluster) canShrink() bool { return len(c.nodes) > fewestNodes }

// join starts one or two new nodes, which know only the address of one member.
func (c *cluster) join(contact []*host) func() {
	var joiners []*host
	for range 1 + c.random.IntN(mostNodes-len(c.nodes)) {
		n := c.newHost(true)
		c.configure(n, contact)
		n.Launch()
		joiners = append(joiners, n)
		c.t.Logf("\t%s joins", n.name)
	}
	restart := c.mayKillOne()
	c.nodes = append(c.nodes, joiners...)
	return func() {
		restart()
		c.awaitStart(joiners)
	}
}

// remove retires a node that is running, or one that it has killed.
func (c *cluster) remove(victim []*host) func() {
	n, dead := victim[0], c.random.IntN(2) == 0
	c.nodes = without(c.nodes, victim)
	restart := func() {}
	if dead {
		c.t.Logf("\t%s is killed first", n.name)
		c.stop(victim, (*h.Broker).Kill)
		c.command("remove", n)
	} else {
		n.downs = append(n.downs, linkEvent{at: c.ledger.now(), ends: true, until: never})
		c.command("remove", n)
		restart = c.mayKillOne()
	}
	return func() {
		if restart(); !dead {
			h.Equal(c.t, "the exit code of a node that is removed", n.Wait(), 0)
			c.withdraw(victim)
		}
		c.awaitState(n, "")
	}
}

// drain ends with a restart, as in an upgrade, or by letting the node take clients again.
func (c *cluster) drain(victim []*host) func() {
	n, began := victim[0], c.ledger.now()
	c.command("drain", n)
	c.awaitState(n, "drained")
	return func() {
		if c.random.IntN(2) == 0 {
			c.terminate(victim)()
		} else {
			c.command("resume", n)
		}
		n.downs = append(n.downs, linkEvent{at: began, ends: true, until: c.ledger.now()})
	}
}

// mayKillOne sometimes kills a member in the middle of a change.
func (c *cluster) mayKillOne() (restart func()) {
	if c.random.IntN(3) > 0 {
		return func() {}
	}
	time.Sleep(upTo(c.random, 2*time.Second))
	n := pick(c.random, c.nodes...)
	c.t.Logf("\t%d: %s is killed meanwhile", c.ledger.now(), n.name)
	return c.kill([]*host{n})
}

// command asks until the cluster has a leader that takes it.
func (c *cluster) command(verb string, about *host) {
	var reply h.Reply
	defer func() {
		if !reply.OK {
			c.t.Logf("the last refusal: %s", reply.Error)
		}
	}()
	h.Eventually(c.t, fmt.Sprint("the cluster to ", verb, " ", about.name), func() bool {
		if c.serving().Ask(h.Login{}, "cluster", fmt.Sprintf("{%q: %q}", verb, about.name), &reply); !reply.OK {
			time.Sleep(retryPause)
		}
		return reply.OK
	})
}

// awaitState waits until the cluster shows a node in a state, or with an empty one, not at all.
func (c *cluster) awaitState(n *host, state string) {
	h.Eventually(c.t, fmt.Sprintf("%s to have the state %q", n.name, state), func() bool {
		view := c.serving().ClusterView(h.Login{})
		i := slices.IndexFunc(view.Nodes, func(shown h.NodeView) bool { return shown.Name == n.name })
		return view.Available && (i < 0 && state == "" || i >= 0 && view.Nodes[i].State == state)
	})
}
