package cluster

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// followEvery is how often a follower looks for new records. It affects only how soon the follower can
	// take the lead.
	followEvery = 100 * time.Millisecond
	// claimTimeout is how long a node whose claim is in the log has to announce itself as the leader.
	claimTimeout = 8 * tick
	// checkEvery is how often a follower with nothing to read makes sure that the log is still there.
	checkEvery = 5 * time.Second
)

// follow keeps the replica current and the edge attached, until this node has claimed the lead.
// It returns that term, or 0 if the node is stopping.
func (n *Node) follow() (term uint64, err error) {
	ctx, cancel := context.WithCancel(n.ctx)
	// The log can keep a follower waiting for seconds, and its clients must not wait with it.
	var attaching sync.WaitGroup
	attaching.Go(func() { n.keepAttached(ctx) })
	defer attaching.Wait()
	defer cancel()
	if n.replica.hasLed {
		// Reading the store again takes the processor that the node's clients need to get to the successor.
		if n.members.list().successor() != "" {
			wait.Sleep(ctx, requestTimeout, nil)
		}
		if err := n.replica.reopen(); err != nil {
			return 0, err
		}
	}
	n.lastLed = time.Now()

	warning, began := rate.Sometimes{Interval: 30 * time.Second}, time.Now()
	for ctx.Err() == nil {
		changed := n.members.changed()
		term, moved, err := n.step(ctx)
		if _, stops := errors.AsType[fatalError](err); stops || term != 0 {
			return term, err
		}
		switch {
		case errors.Is(err, errLogLost):
			n.log.Warn("the cluster's log is gone, and is made again from a node's store")
			n.clusterLog = nil
		case err == nil || time.Since(began) < startTimeout || ctx.Err() != nil:
		case n.clusterLog == nil:
			warning.Do(func() {
				n.log.Warn("waiting for the cluster; the first time, every node has to be up", "cause", err.Error())
			})
		case errors.Is(err, errNeedsCopy) || errors.Is(err, errNotNew):
			warning.Do(func() {
				n.log.Warn("waiting for a node that has a sound store; if none is left, see vtmq verify --help", "cause", err.Error())
			})
		}
		if !moved {
			wait.Sleep(ctx, n.followPause(), changed)
		}
	}
	return 0, nil
}

// followPause is short while this node may be about to lead.
func (n *Node) followPause() time.Duration {
	nodes := n.members.list()
	if nodes.successor() == n.options.Settings.Name || nodes.leader() == nil && time.Since(n.lastLed) < yieldTimeout {
		return followEvery / 10
	}
	return followEvery
}

// step does a follower's next piece of work: it finds the log, applies new records, copies the leader's store
// or claims the lead. It returns the term if the node has become the leader, and moved is set if it read
// records.
func (n *Node) step(ctx context.Context) (term uint64, moved bool, err error) {
	if n.clusterLog == nil {
		return 0, false, n.findLog(ctx)
	}
	nodes := n.members.list()
	if seed := n.seed.Load(); seed != nil {
		term, err = n.installSeed(ctx, seed, nodes)
		return term, false, err
	}
	leader := nodes.leader()
	if leader != nil && leader.Log != n.clusterLog.id {
		leader = nil
	}
	if leader != nil {
		n.lastLed = time.Now()
	}
	if leader != nil && leader.Head == n.replica.read.Seq && n.replica.currentStatus().state == current {
		return 0, false, nil // asking the log costs more than all else that an idle node does
	}
	// The check below can take a second during an election, and so waits for a takeover that has just begun.
	if moved, err = n.catchUp(ctx, leader); moved || err == nil && (nodes.successor() != "" || leader == nil && time.Since(n.lastLed) < claimTimeout) {
		n.checked = time.Now()
	}
	if ahead := errors.Is(err, errAhead); time.Since(n.checked) > checkEvery && n.hasMajority(nodes) {
		n.checked = time.Now()
		switch last, err := n.clusterLog.last(ctx); {
		case errors.Is(err, errLogLost):
			return 0, false, err
		case err == nil && ahead && last < n.replica.read.Seq:
			n.replica.setState(diverged)
			if leader != nil {
				return 0, false, n.copyStore(leader)
			}
			term, err = n.restoreLostEnd(ctx, nodes, last)
			return term, false, err
		}
	}
	switch {
	case errors.Is(err, errNeedsCopy) && leader != nil:
		return 0, false, n.copyStore(leader)
	case err != nil || moved:
		return 0, moved && err == nil, err
	case !n.mayClaim(nodes):
		return 0, false, nil
	case n.replica.read.Seq == 0 && slices.ContainsFunc(nodes.alive(), member.needsCopy):
		return 0, false, errNotNew
	}
	term, err = n.claim(ctx, n.replica.read.Seq+1, claimRecord)
	return term, false, err
}

var errNotNew = errors.New("this node and the log are empty, but another node has held the cluster's data")

// catchUp follows the log, and notes when the store has all that the leader, if any, has announced.
func (n *Node) catchUp(ctx context.Context, leader *member) (moved bool, err error) {
	moved, err = n.replica.follow(ctx, n.clusterLog)
	switch {
	case err != nil:
	case leader == nil && !moved, leader != nil && n.replica.read.Seq >= leader.Head:
		n.replica.setState(current)
	case n.replica.currentStatus().state.needsCopy():
		n.replica.setState(behind)
	}
	return moved, err
}

// mayClaim reports whether no other node leads, or is about to.
func (n *Node) mayClaim(nodes memberList) bool {
	switch successor := nodes.successor(); {
	case successor == n.options.Settings.Name && nodes.leader() == nil:
		return n.hasMajority(nodes)
	case (successor != "" || nodes.hasDraining(n.runID)) && successor != n.options.Settings.Name && time.Since(n.lastLed) < yieldTimeout:
		return false
	}
	// After four ticks, the node would have heard any leader's announcement.
	waited := time.Since(n.started) >= 4*tick && (n.replica.claimant == n.runID || time.Since(n.replica.claimed) >= claimTimeout)
	return waited && n.hasMajority(nodes) && !nodes.mayStillLead(n.options.Settings.Name) &&
		!slices.ContainsFunc(nodes.alive(), func(m member) bool { return m.Seed })
}

// claim appends a claim at seq, and returns the new term if that succeeds. It succeeds only if no record has
// come since seq-1, so the leader's store is never behind the log.
func (n *Node) claim(ctx context.Context, seq uint64, kind recordKind) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := n.clusterLog.append(ctx, seq, n.writerID(seq), kind, []byte(n.runID)); err != nil {
		return 0, err
	}
	return seq, nil
}

// writerID is the ID in the records that this node appends during a term. No other leader uses the same one,
// even if the log loses its end and a term of that number occurs again.
func (n *Node) writerID(term uint64) uint64 {
	sum := fnv.New64a()
	sum.Write(strconv.AppendUint([]byte(n.runID), term, 10))
	return sum.Sum64()
}

// findLog opens the log. If this node's store was not built from that log, it makes the store a seed or empties it.
func (n *Node) findLog(ctx context.Context) error {
	cl, err := openLog(ctx, n.network.conn, n.size())
	if err != nil {
		return err
	}
	n.clusterLog, n.checked = cl, time.Now()
	at := n.replica.currentStatus()
	// A node that has lost its store must not start a new log with an empty one.
	if at.Log == cl.id || n.seed.Load() != nil || n.replica.store == nil {
		return nil
	}
	if at.Log != "" {
		// The log has been lost and made again, so this store may be the only copy.
		if found, err := n.findSeed(); found || err != nil {
			n.updateState(func(a *announcement) { a.Seed = found })
			return err
		}
	}
	if err := n.replica.reset(cl.id); err != nil {
		return fatalError{err}
	}
	return nil
}
