package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/storage"
)

const (
	// followEvery is how often a follower looks for new records. It bears only on how soon it can take the lead.
	followEvery = 100 * time.Millisecond
	// A node with no majority serves its own clients alone after minorityPatience, or at its
	// start after startPatience. With a majority but no leader, it waits for leaderlessPatience.
	minorityPatience   = time.Second
	startPatience      = 8 * time.Second
	leaderlessPatience = 20 * time.Second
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
		if err != nil && n.journal == nil && time.Since(began) > startPatience && ctx.Err() == nil {
			warning.Do(func() {
				n.log.Warn("waiting for the cluster; the first time, every node has to be up", "cause", err.Error())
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
	if n.seed != "" {
		term, err = n.settleSeed(ctx, r)
		return term, false, err
	}
	n.storeMu.Lock()
	moved, err = n.replica.follow(ctx, n.journal)
	n.storeMu.Unlock()
	switch leader := r.leader(); {
	case errors.Is(err, errNeedsCopy) && leader != nil:
		return 0, false, n.copyStore(leader)
	case err != nil || moved:
		return 0, moved && err == nil, err
	case !n.hasMajority(r) || r.mayStillLead(n.options.Settings.Name) || slices.ContainsFunc(r.alive(), func(m member) bool { return m.Seed }):
		return 0, false, nil
	case time.Since(n.started) < 4*tick || time.Since(n.replica.claimed) < 8*tick:
		return 0, false, nil // a leader that has just claimed would have been heard by then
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

// findJournal also finds out whether this node's store is the cluster's, or one of its own.
func (n *Node) findJournal(ctx context.Context) error {
	if n.replica.at().Log == "" && !n.replica.at().Copying && n.seed == "" {
		if err := n.checkSeed(); err != nil {
			return err
		}
	}
	j, err := openJournal(ctx, n.network.conn, n.options.Settings.size())
	if err != nil {
		return err
	}
	switch at := n.replica.at(); {
	case at.Log == j.id || n.seed != "":
	case at.Log != "" && !at.Copying:
		// The log has been lost and made again, so this store may be the only copy.
		if err := n.checkSeed(); err != nil || n.seed != "" {
			n.journal = j
			return err
		}
		fallthrough
	default:
		// Whatever else the store holds, the log does not know of it.
		n.storeMu.Lock()
		defer n.storeMu.Unlock()
		if err := n.replica.empty(j.id); err != nil {
			return fatal{err}
		}
	}
	n.journal = j
	return nil
}

func (n *Node) checkSeed() error {
	held, err := n.replica.store.Peek()
	if err != nil {
		return fatal{err}
	}
	if hasData(held) {
		n.seed = "store " + held.Identity
		n.set(func(a *announcement) { a.Seed = true })
	}
	return nil
}

// settleSeed makes a store that was restored here, or served a single node, the cluster's.
// It never replaces what users have stored in the cluster.
func (n *Node) settleSeed(ctx context.Context, r roll) (term uint64, err error) {
	leader := r.leader()
	last, err := n.journal.last(ctx)
	switch {
	case err != nil || leader != nil && !leader.Ready:
		return 0, err
	case leader == nil && last > 0:
		n.set(func(a *announcement) { a.Seed = false }) // let one of the others lead, and say what the cluster holds
		return 0, nil
	case leader != nil && "store "+leader.Identity == n.seed:
		return 0, n.setSeedAside()
	case leader != nil && !leader.Untouched:
		return 0, fatal{fmt.Errorf("the store in %s is not this cluster's, and the cluster holds data already; to join it, give this node an empty folder", n.options.Store.Dir)}
	}
	if term, err = n.claim(ctx, last+1, baseRecord); term != 0 {
		n.log.Info("this node's store becomes the cluster's")
		n.seed, n.base = "", term
		n.replica.move(func(p *place) { *p = place{Log: n.journal.id} })
		n.set(func(a *announcement) { a.Seed = false })
	}
	return term, err
}

// setSeedAside keeps an older or equal copy of the cluster's store, where an operator can find it.
func (n *Node) setSeedAside() error {
	n.storeMu.Lock()
	defer n.storeMu.Unlock()
	dir := n.options.Store.Dir
	aside := filepath.Join(dir, "before-"+time.Now().UTC().Format("20060102-150405"))
	if err := errors.Join(n.replica.closeStore(), storage.Move(dir, aside)); err != nil {
		return fatal{err}
	}
	n.log.Warn("the cluster has this store from another node already, so this node's copy is set aside", "folder", aside)
	n.seed = ""
	n.set(func(a *announcement) { a.Seed = false })
	if err := n.replica.empty(n.journal.id); err != nil {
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
	r.move(func(p *place) { p.Copying, p.Seq = true, 0 })
	if err := errors.Join(r.save(), r.closeStore()); err != nil {
		return fatal{err}
	}
	copyErr := storage.Replace(r.options.Dir, p, n.log)
	if copyErr == nil {
		r.move(func(p *place) { *p = place{Log: n.journal.id, Seq: binary.BigEndian.Uint64(head[:]), Rules: p.Rules} })
	}
	if err := errors.Join(r.reopen(nil), r.save()); err != nil {
		return fatal{err}
	}
	return copyErr
}

// keepAttached gives the edge the leader, or failing that an isolated broker.
func (n *Node) keepAttached(ctx context.Context) error {
	lost, patience := time.Now(), startPatience
	if isClosed(n.serving) {
		patience = minorityPatience
	}
	for ; ctx.Err() == nil; time.Sleep(tick / 10) {
		r, up := n.members.roll(), n.Edge.uplink()
		leader := r.leader()
		if leader != nil && leader.Run == n.run {
			leader = nil // what this node said last, a moment ago
		}
		n.set(func(a *announcement) {
			if a.Follows, a.Ready = 0, up != nil && !up.isolated; leader != nil {
				a.Follows = leader.Term
			}
		})
		switch {
		case up != nil && !up.isolated && (leader == nil || up.term >= leader.Term):
			lost, patience = time.Now(), minorityPatience
		case leader != nil && leader.Ready:
			if p, err := dialPipe(n.network.conn, leader.Run, forClients); err == nil {
				n.Edge.attach(p, leader.Term)
				n.leaveIsolation()
				n.log.Info("following", "leader", leader.Name, "term", leader.Term)
				n.attached(false)
			}
		case up != nil:
		case time.Since(lost) > leaderlessPatience || time.Since(lost) > patience && !n.hasMajority(r):
			if err := n.isolate(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *Node) isolate() (err error) {
	if n.isolated == nil {
		n.storeMu.Lock()
		n.isolated, err = n.openIsolated()
		if n.storeMu.Unlock(); err != nil {
			return err
		}
		n.log.Warn("this node has no majority of its cluster, and serves only QoS 0 among its own clients")
		n.set(func(a *announcement) { a.Isolated = true })
	}
	n.Edge.attach(n.isolated.localLine(), 0)
	n.attached(true)
	return nil
}

func (n *Node) leaveIsolation() {
	if n.isolated != nil {
		n.isolated.close()
		n.isolated = nil
		n.set(func(a *announcement) { a.Isolated = false })
	}
}
