package torture

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A fault is something that befalls some hosts of a healthy cluster.
type fault struct {
	name string
	// strike returns what mends the fault.
	strike func(c *cluster, victims []*host) (mend func())
	// oneNode is set for what a cluster is promised to survive only on one node at a time.
	oneNode bool
	// possible is nil if the fault can always be made.
	possible func(*cluster) bool
}

// faults are in the order of a trial's first round, so a short trial has those at the top.
var faults = []fault{
	{name: "kill", strike: (*cluster).kill},
	{name: "one-way", strike: (*cluster).cutOneWay, possible: (*cluster).hasNamespaces},
	{name: "join", strike: (*cluster).join, oneNode: true, possible: (*cluster).canGrow},
	{name: "remove", strike: (*cluster).remove, oneNode: true, possible: (*cluster).canShrink},
	{name: "freeze", strike: (*cluster).freeze},
	{name: "empty", strike: (*cluster).empty, oneNode: true},
	{name: "partition", strike: (*cluster).partition, possible: (*cluster).hasNamespaces},
	{name: "damage", strike: (*cluster).damage, oneNode: true},
	{name: "stop", strike: (*cluster).terminate},
	{name: "one-link", strike: (*cluster).cutOneLink, oneNode: true, possible: (*cluster).hasNamespaces},
	{name: "drain", strike: (*cluster).drain, oneNode: true},
}

func (c *cluster) hasNamespaces() bool { return c.network != nil }

// rounds yields each of some faults in turn, if it is possible then, and goes on in other orders. It ends if none is.
func (c *cluster) rounds(round []fault) iter.Seq[fault] {
	return func(yield func(fault) bool) {
		isPossible := func(f fault) bool { return f.possible == nil || f.possible(c) }
		for slices.ContainsFunc(round, isPossible) {
			for _, f := range round {
				if isPossible(f) && !yield(f) {
					return
				}
			}
			c.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
	}
}

func (c *cluster) kill(victims []*host) func() {
	c.stop(victims, (*h.Broker).Kill)
	return func() { c.start(victims) }
}

func (c *cluster) terminate(victims []*host) func() {
	c.stop(victims, (*h.Broker).Stop)
	return func() { c.start(victims) }
}

func (c *cluster) freeze(victims []*host) func() {
	c.withdraw(victims)
	for _, n := range victims {
		h.Freeze(c.t, n.PID())
	}
	return func() {
		for _, n := range victims {
			n.Signal(syscall.SIGCONT)
		}
		c.admit(victims)
	}
}

func (c *cluster) hosts() []*host { return slices.Concat(c.nodes, c.servers) }

func (c *cluster) cut(from, to []*host) func() {
	for _, a := range from {
		for _, b := range without(to, []*host{a}) {
			c.network.Cut(a.Options.Namespace, b.Options.Namespace)
		}
	}
	return c.network.Heal
}

// others are those that the victims are to be cut off from. If all are victims, each is left alone.
func (c *cluster) others(victims []*host) []*host {
	if rest := without(c.hosts(), victims); len(rest) > 0 {
		return rest
	}
	return victims
}

func (c *cluster) partition(victims []*host) func() {
	if rest := without(c.hosts(), victims); len(rest) > 0 {
		c.cut(rest, victims)
	}
	return c.cut(victims, c.others(victims))
}

func (c *cluster) cutOneWay(victims []*host) func() {
	if c.random.IntN(2) == 0 {
		return c.cut(c.others(victims), victims)
	}
	return c.cut(victims, c.others(victims))
}

// cutOneLink parts a node from one of those that it talks to, while both still reach the rest.
func (c *cluster) cutOneLink(victim []*host) func() {
	peers := c.servers
	if peers == nil {
		peers = without(c.nodes, victim)
	}
	peer := []*host{pick(c.random, peers...)}
	c.cut(victim, peer)
	return c.cut(peer, victim)
}

func (c *cluster) empty(victim []*host) func() {
	c.configure(victim[0], c.nodes) // those that it first knew may have been removed
	defer victim[0].Wipe()
	return c.kill(victim)
}

// damage deletes, cuts short or changes one file of a node's store.
func (c *cluster) damage(victim []*host) func() {
	mend := pick(c.random, c.kill, c.terminate)(victim)
	var paths []string
	for _, pattern := range []string{"MANIFEST", "*.sst", "*.vlog", "*.mem"} {
		found, _ := fs.Glob(os.DirFS(victim[0].Path("data")), pattern) // the patterns are well formed
		paths = append(paths, found...)
	}
	if err := c.damageFile(filepath.Join(victim[0].Path("data"), pick(c.random, paths...))); err != nil {
		c.t.Fatal(err)
	}
	return mend
}

func (c *cluster) damageFile(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	// The store's open files are large, and end in zeros that were never written.
	head, err := io.ReadAll(io.LimitReader(file, 8<<20))
	if head = bytes.TrimRight(head, "\x00"); err != nil || len(head) == 0 {
		return err
	}
	at, how := c.random.IntN(len(head)), pick(c.random, "deleted", "cut short", "changed")
	switch c.t.Logf("\t%s is %s (at %d of %d bytes)", filepath.Base(path), how, at, len(head)); how {
	case "deleted":
		return os.Remove(path)
	case "cut short":
		return file.Truncate(int64(at))
	}
	_, err = file.WriteAt([]byte{^head[at]}, int64(at))
	return err
}

// anyVictims picks mostly no more than the cluster can serve without, and the leader about every second time.
func (c *cluster) anyVictims(f fault, leader *host) (victims []*host, goesOn bool) {
	among, spare := slices.Clone(c.nodes), (len(c.nodes)-1)/2
	if c.servers != nil {
		if spare = len(c.nodes) - 1; !f.oneNode && c.random.IntN(2) == 0 {
			among, spare = slices.Clone(c.servers), natsServers/2
		}
	}
	c.random.Shuffle(len(among), func(i, j int) { among[i], among[j] = among[j], among[i] })
	if i := slices.Index(among, leader); i >= 0 && c.random.IntN(3) == 0 {
		among[0], among[i] = among[i], among[0]
	}
	count := 1 + c.random.IntN(spare)
	if f.oneNode {
		count = 1
	} else if c.random.IntN(6) == 0 {
		count = spare + 1 + c.random.IntN(len(among)-spare)
	}
	return among[:count], count <= spare
}

// suffer has the cluster go through one fault, at the height of a burst of load, and recover.
func (c *cluster) suffer(f fault, leader *host) (next *host) {
	victims, goesOn := c.anyVictims(f, leader)
	c.beginBurst()
	time.Sleep(burst/2 + upTo(c.random, burst/2))
	c.t.Logf("%d: %s %v, while %s leads", c.ledger.now(), f.name, each(victims, func(n *host) string { return n.name }), leader.name)
	c.striking.Store(true)
	time.AfterFunc(burst/4, c.endBurst)
	mend := f.strike(c, victims)
	// Most faults last until the others serve without the victims. The rest end at any moment of that.
	if struck := time.Now(); goesOn && c.random.IntN(3) > 0 {
		c.awaitService()
		c.t.Logf("\tthe others served after %.1f s", time.Since(struck).Seconds())
	}
	time.Sleep(upTo(c.random, longestLinger))
	c.t.Logf("\t%d: mended", c.ledger.now())
	mend()
	next = c.awaitHealth()
	c.awaitService()
	c.striking.Store(false)
	return next
}

const (
	burst         = 500 * time.Millisecond
	longestLinger = 5 * time.Second
)

func (c *cluster) endBurst() {
	calm, cancel := context.WithCancel(c.t.Context())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calm.Store(&calm)
	c.endCalm = cancel
}

func (c *cluster) beginBurst() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endCalm()
}

// awaitService waits for the answer to a CONNECT or PUBLISH that an actor has yet to send.
func (c *cluster) awaitService() {
	from := c.ledger.now()
	h.Eventually(c.t, "the cluster to serve", func() (served bool) {
		c.ledger.write(func(tick) {
			for _, n := range c.ledger.nodes {
				served = served || n.lastAnswered(never) > from
			}
		})
		return served || c.t.Failed()
	})
}
