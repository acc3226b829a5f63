package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/storage"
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
		case errors.Is(err, errNeedsCopy):
			warning.Do(func() { n.log.Warn("waiting for a node that has the store, to copy it", "cause", err.Error()) })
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
	if leader := r.leader(); leader != nil && leader.Log == n.journal.id && leader.Head == n.replica.read && !n.replica.at().Copying {
		return 0, false, nil // asking the log costs more than all else that an idle node does
	}
	n.storeMu.Lock()
	moved, err = n.replica.follow(ctx, n.journal)
	n.storeMu.Unlock()
	if !moved && time.Since(n.checked) > checkEvery && n.hasMajority(r) {
		n.checked = time.Now()
		if _, err := n.journal.last(ctx); errors.Is(err, errLogLost) {
			return 0, false, err
		}
	}
	switch leader := r.leader(); {
	case errors.Is(err, errNeedsCopy) && leader != nil && leader.Log == n.journal.id:
		return 0, false, n.copyStore(leader)
	case err != nil || moved:
		return 0, moved && err == nil, err
	case !n.hasMajority(r) || r.mayStillLead(n.options.Settings.Name) || slices.ContainsFunc(r.alive(), func(m member) bool { return m.Seed }):
		return 0, false, nil
	case time.Since(n.started) < 4*tick || n.replica.claimant != n.run && time.Since(n.replica.claimed) < claimPatience:
		return 0, false, nil // a leader would have been heard by then
	}
	term, err = n.claim(ctx, n.replica.read+1, claimRecord)
	return term, false, err
}

// claim returns the term if the log has taken this node as its leader. It does only if no
// record has come since seq-1, so the leader's store is never behind.
func (n *Node) claim(ctx context.Context, seq uint64, kind recordKind) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	if err := n.journal.append(ctx, seq, seq, kind, []byte(n.run)); err != nil {
		return 0, err
	}
	return seq, nil
}

// findJournal also finds out whether this node's store comes of that log.
func (n *Node) findJournal(ctx context.Context) error {
	j, err := openJournal(ctx, n.network.conn, n.options.Settings.size())
	if err != nil {
		return err
	}
	n.journal, n.checked = j, time.Now()
	at := n.replica.at()
	if at.Log == j.id || n.seed.Load() != nil {
		return nil
	}
	n.storeMu.Lock()
	defer n.storeMu.Unlock()
	if at.Log != "" && !at.Copying {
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

// copyStore replaces the replica by the leader's store.
func (n *Node) copyStore(leader *member) error {
	p, err := dialPipe(n.network.conn, leader.Run, forCopy)
	if err != nil {
		return err
	}
	defer p.Close()
	var head [8]byte
	if _, err := io.ReadFull(p, head[:]); err != nil {
		return err
	}
	n.log.Info("copying the store", "from", leader.Name)
	defer context.AfterFunc(n.life, func() { p.Close() })()
	n.storeMu.Lock()
	defer n.storeMu.Unlock()
	r := n.replica
	r.move(func(p *place) { p.Copying, p.Seq, p.Base = true, 0, 0 })
	if err := errors.Join(r.save(), r.closeStore()); err != nil {
		return fatal{err}
	}
	copyErr := storage.Replace(r.options.Dir, p, n.log)
	if copyErr == nil {
		r.move(func(p *place) { *p = place{Log: n.journal.id, Seq: binary.BigEndian.Uint64(head[:]), Given: p.Given} })
	}
	if err := errors.Join(r.reopen(nil), r.save()); err != nil {
		return fatal{err}
	}
	return copyErr
}
