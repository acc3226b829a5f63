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
)

const (
	// followEvery is how often a follower looks for new records. It bears only on how soon it can take the lead.
	followEvery = 100 * time.Millisecond
	// claimPatience is how long a node that has claimed the lead gets to say so.
	claimPatience = 8 * tick
	// checkEvery is how often a follower with nothing to read makes sure that the log is still there.
	checkEvery = 5 * time.Second
)

// follow keeps the replica current and the edge attached, until this node has claimed the lead.
// It returns that term, or 0 if the node is stopping.
func (n *Node) follow() (term uint64, err error) {
	ctx, cancel := context.WithCancel(n.life)
	// The log can keep a follower waiting for seconds, and its clients must not wait with it.
	var edgeErr error
	var attaching sync.WaitGroup
	attaching.Go(func() {
		defer cancel()
		edgeErr = n.keepAttached(ctx)
	})
	defer func() {
		cancel()
		attaching.Wait()
		err = errors.Join(err, edgeErr)
	}()

	warning, began := rate.Sometimes{Interval: 30 * time.Second}, time.Now()
	for ctx.Err() == nil {
		term, moved, err := n.step(ctx)
		if _, stops := errors.AsType[fatal](err); stops || term != 0 {
			return term, err
		}
		switch {
		case errors.Is(err, errLogLost):
			n.log.Warn("the cluster's log is gone, and is made again from a node's store")
			n.journal = nil
		case err == nil || time.Since(began) < startPatience || ctx.Err() != nil:
		case n.journal == nil:
			warning.Do(func() {
				n.log.Warn("waiting for the cluster; the first time, every node has to be up", "cause", err.Error())
			})
		case errors.Is(err, errNeedsCopy) || errors.Is(err, errNotNew):
			warning.Do(func() {
				n.log.Warn("waiting for a node that has a sound store; if none is left, see vtmq verify --help", "cause", err.Error())
			})
		}
		if !moved {
			select {
			case <-time.After(followEvery):
			case <-ctx.Done():
			}
		}
	}
	return 0, nil
}

// step does the next thing that a follower has to.
func (n *Node) step(ctx context.Context) (term uint64, moved bool, err error) {
	if n.journal == nil {
		return 0, false, n.findJournal(ctx)
	}
	r := n.members.roll()
	if seed := n.seed.Load(); seed != nil {
		term, err = n.settleSeed(ctx, seed, r)
		return term, false, err
	}
	leader := r.leader()
	if leader != nil && leader.Log != n.journal.id {
		leader = nil
	}
	if leader != nil && leader.Head == n.replica.read.Seq && n.replica.at().condition == current {
		return 0, false, nil // asking the log costs more than all else that an idle node does
	}
	moved, err = n.catchUp(ctx, leader)
	if ahead := errors.Is(err, errAhead); !moved && time.Since(n.checked) > checkEvery && n.hasMajority(r) {
		n.checked = time.Now()
		switch last, err := n.journal.last(ctx); {
		case errors.Is(err, errLogLost):
			return 0, false, err
		case err == nil && ahead && last < n.replica.read.Seq:
			n.replica.setCondition(diverged)
			if leader != nil {
				return 0, false, n.copyStore(leader)
			}
			term, err = n.restoreLostEnd(ctx, r, last)
			return term, false, err
		}
	}
	switch {
	case errors.Is(err, errNeedsCopy) && leader != nil:
		return 0, false, n.copyStore(leader)
	case err != nil || moved:
		return 0, moved && err == nil, err
	case !n.mayClaim(r):
		return 0, false, nil
	case n.replica.read.Seq == 0 && slices.ContainsFunc(r.alive(), member.needsCopy):
		return 0, false, errNotNew
	}
	term, err = n.claim(ctx, n.replica.read.Seq+1, claimRecord)
	return term, false, err
}

var errNotNew = errors.New("this node and the log are empty, but another node has held the cluster's data")

// catchUp follows the log, and notes when the store has all that the leader, if any, has announced.
func (n *Node) catchUp(ctx context.Context, leader *member) (moved bool, err error) {
	n.storeMu.Lock()
	defer n.storeMu.Unlock()
	moved, err = n.replica.follow(ctx, n.journal)
	switch {
	case err != nil:
	case leader == nil && !moved, leader != nil && n.replica.read.Seq >= leader.Head:
		n.replica.setCondition(current)
	case n.replica.at().condition.needsCopy():
		n.replica.setCondition(behind)
	}
	return moved, err
}

// mayClaim reports whether no other node leads, or is about to.
func (n *Node) mayClaim(r roll) bool {
	// A leader would have been heard by then.
	waited := time.Since(n.started) >= 4*tick && (n.replica.claimant == n.run || time.Since(n.replica.claimed) >= claimPatience)
	return waited && n.hasMajority(r) && !r.mayStillLead(n.options.Settings.Name) &&
		!slices.ContainsFunc(r.alive(), func(m member) bool { return m.Seed })
}

// claim returns the term if the log has taken this node as its leader. It does only if no
// record has come since seq-1, so the leader's store is never behind.
func (n *Node) claim(ctx context.Context, seq uint64, kind recordKind) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	if err := n.journal.append(ctx, seq, n.writer(seq), kind, []byte(n.run)); err != nil {
		return 0, err
	}
	return seq, nil
}

// writer is what the records of one of this node's terms carry. No other leader's have the same,
// even if the log loses its end and has a term of that number again.
func (n *Node) writer(term uint64) uint64 {
	sum := fnv.New64a()
	sum.Write(strconv.AppendUint([]byte(n.run), term, 10))
	return sum.Sum64()
}

// findJournal also finds out whether this node's store comes of that log.
func (n *Node) findJournal(ctx context.Context) error {
	j, err := openJournal(ctx, n.network.conn, n.options.Settings.size())
	if err != nil {
		return err
	}
	n.journal, n.checked = j, time.Now()
	at := n.replica.at()
	// A node that has lost its store must not start a new log with an empty one.
	if at.Log == j.id || n.seed.Load() != nil || n.replica.store == nil {
		return nil
	}
	n.storeMu.Lock()
	defer n.storeMu.Unlock()
	if at.Log != "" {
		// The log has been lost and made again, so this store may be the only copy.
		if found, err := n.findSeed(); found || err != nil {
			n.set(func(a *announcement) { a.Seed = found })
			return err
		}
	}
	if err := n.replica.empty(j.id); err != nil {
		return fatal{err}
	}
	return nil
}
