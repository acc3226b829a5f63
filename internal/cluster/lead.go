package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vtmq/vtmq/storage"
)

const (
	// probeTicks is how often an idle leader makes an empty commit, to learn whether it is still the leader.
	probeTicks = 8
	trimTicks  = 20
	// absentBytes is how much of the log is kept for a node that is down. Past it, that node copies the store.
	absentBytes = 256 << 20
)

var errNoMajority = errors.New("it no longer hears a majority of the nodes")

// A leaderTerm is one period in which this node is the leader.
type leaderTerm struct {
	node *Node
	term uint64
	// ctx is cancelled when the node may commit no more.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// resigned is cancelled when the node is to stop its broker and leave the lead to another.
	resigned context.Context
	resign   context.CancelFunc
	appender *appender

	mu sync.Mutex
	// checkpoints has earlier values of the node's head, about one for each megabyte appended, and pending counts
	// the bytes since the last of those.
	checkpoints []uint64
	pending     int
}

// beginTerm makes the node's store that of a leader, whose claim is the record term.
func (n *Node) beginTerm(term uint64) (lt *leaderTerm, err error) {
	lt = &leaderTerm{node: n, term: term}
	if lt.appender, err = newAppender(n.clusterLog, term, n.writerID(term)); err != nil {
		return nil, err
	}
	lt.ctx, lt.cancel = context.WithCancelCause(context.Background())
	lt.resigned, lt.resign = context.WithCancel(context.Background())
	context.AfterFunc(lt.ctx, lt.appender.close)
	n.head.Store(term)
	if err := n.replica.store.Lead(lt.replicate); err != nil {
		lt.cancel(err)
		return nil, err
	}
	return lt, nil
}

// replicate implements storage.Replicate.
func (lt *leaderTerm) replicate(delta storage.Delta) (await func() (storage.Position, error)) {
	if lt.ctx.Err() != nil {
		return func() (storage.Position, error) { return storage.Position{}, context.Cause(lt.ctx) }
	}
	last, size := lt.appender.add(delta), len(delta)
	return func() (storage.Position, error) {
		if err := lt.appender.await(lt.ctx, last); err != nil {
			lt.cancel(err)
			return storage.Position{}, err
		}
		lt.noteAppended(last, size)
		return storage.Position{Log: lt.appender.log.id, Seq: last, Writer: lt.appender.writer}, nil
	}
}

func (lt *leaderTerm) noteAppended(last uint64, size int) {
	const checkpointBytes = 1 << 20
	lt.node.head.Store(last)
	lt.mu.Lock()
	defer lt.mu.Unlock()
	for lt.pending += size + 128; lt.pending >= checkpointBytes; lt.pending -= checkpointBytes {
		lt.checkpoints = append(lt.checkpoints[max(0, len(lt.checkpoints)-absentBytes/checkpointBytes):], last)
	}
}

// lead runs the cluster's broker until this node stops, hands over or loses the lead.
func (n *Node) lead(term uint64) (err error) {
	lt, err := n.beginTerm(term)
	if err != nil {
		return err
	}
	store := n.replica.store
	n.replica.setState(current)
	n.leading.Store(lt)
	n.updateState(func(a *announcement) { a.Term, a.Follows, a.Ready = term, 0, false })
	var watching sync.WaitGroup
	watching.Go(func() { lt.watch(store) })
	err = lt.serve(store)

	// The last commit says that the sessions were cut off by a stop, but it is not worth a long wait.
	defer time.AfterFunc(requestTimeout, func() { lt.cancel(context.DeadlineExceeded) }).Stop()
	store.PrepareToClose()
	_ = store.Wait(store.Latest()) // a fault is looked at below
	lt.cancel(errHandedOver)
	n.leading.Store(nil)
	n.updateState(func(a *announcement) { a.Term, a.Ready, a.Identity, a.UntouchedAt = 0, false, "", 0 })
	watching.Wait()
	if fault := store.Fault(); err != nil || n.ctx.Err() != nil || fault != nil && !errors.Is(fault, storage.ErrNotReplicated) {
		return errors.Join(err, n.replica.closeStore())
	}
	n.log.Warn("this node is no longer the leader", "cause", context.Cause(lt.ctx).Error())
	n.replica.hasLed = true
	return nil
}

// watch ends the term as soon as the announcements show that the log would refuse this node's next commit.
func (lt *leaderTerm) watch(store *storage.Store) {
	n := lt.node
	for ticksInMinority := 0; lt.ctx.Err() == nil; {
		nodes := n.members.list()
		n.replica.updateStatus(func(st *replicaStatus) { st.position = store.Position() })
		lt.appender.mayRunAhead.Store(!slices.ContainsFunc(nodes, func(m member) bool { return !m.SkipsVoid }))
		if ticksInMinority++; n.hasMajority(nodes) {
			ticksInMinority = 0
		}
		switch leader := nodes.leader(); {
		case leader != nil && leader.Term > lt.term && leader.Log == n.clusterLog.id:
			lt.cancel(errDeposed)
		case ticksInMinority > 0 && n.size() > 0 || ticksInMinority > silentTicks:
			lt.cancel(errNoMajority)
		}
		select {
		case <-time.After(tick):
		case <-lt.ctx.Done():
		case <-n.ctx.Done():
			select {
			case <-time.After(2 * requestTimeout): // a stop does not wait long for the log
				lt.cancel(context.DeadlineExceeded)
			case <-lt.ctx.Done():
			}
		}
	}
}

func (lt *leaderTerm) serve(store *storage.Store) error {
	n := lt.node
	service, err := n.options.Open(store, n.replica.standby)
	if errors.Is(err, storage.ErrNotReplicated) {
		return nil
	} else if err != nil {
		return err
	}
	c := &localBroker{Service: service, store: store, log: n.log}
	c.closing, c.stop = context.WithCancel(context.Background())
	defer c.close()
	pipeRequests, err := n.network.conn.Subscribe(dialSubject(n.runID, "*"), func(request *nats.Msg) { lt.acceptPipe(c, request) })
	if err != nil {
		return err
	}
	defer pipeRequests.Unsubscribe() //nolint:errcheck // it fails only with the connection

	var trimming sync.WaitGroup
	defer trimming.Wait()
	for ticks := 0; ; ticks++ {
		// The sequence is read before the broker is asked, so all records up to it are known to hold no user data.
		untouchedAt := n.head.Load()
		if !service.Broker.Inspect.Untouched() {
			untouchedAt = 0
		}
		n.updateState(func(a *announcement) { a.Identity, a.UntouchedAt = service.Broker.Identity(), untouchedAt })
		// A seed is safe only once a majority has copied it, so clients wait until then.
		if up := n.Edge.uplink(); (up == nil || up.term != lt.term) && lt.baseCopied() {
			n.replica.updateStatus(func(st *replicaStatus) { st.Base = 0 })
			n.updateState(func(a *announcement) { a.Ready = true })
			n.Edge.attach(c.localStream(), lt.term)
			n.log.Info("leading", "term", lt.term)
			n.onAttached()
		}
		if ticks%probeTicks == 0 {
			store.Barrier()
		}
		if ticks%trimTicks == trimTicks-1 {
			trimming.Go(lt.trim)
		}
		select {
		case <-time.After(tick):
		case <-store.Stopped():
			return nil // closing it tells why
		case <-lt.ctx.Done():
			return nil
		case <-lt.resigned.Done():
			return nil
		case <-n.ctx.Done():
			return nil
		}
	}
}

// baseCopied reports whether a majority has copied this node's seed, or there was none.
func (lt *leaderTerm) baseCopied() bool {
	n, base := lt.node, lt.node.replica.currentStatus().Base
	holders := slices.DeleteFunc(n.members.list().alive(), func(m member) bool { return m.Store != current || m.savedOf(n.clusterLog.id) < base })
	return base == 0 || len(holders) > n.size()/2
}

// acceptPipe opens the pipe that another node asks for, and serves its clients or a copy of the store over it.
func (lt *leaderTerm) acceptPipe(c *localBroker, request *nats.Msg) {
	n := lt.node
	p, err := acceptPipe(n.network.conn, request)
	if err != nil {
		return
	}
	c.start(p, func() {
		if request.Subject != dialSubject(n.runID, forCopy) {
			c.serve(p)
			return
		}
		// The backup is at least this far.
		if _, err := p.Write(binary.BigEndian.AppendUint64(nil, c.store.Position().Seq)); err == nil {
			_ = c.store.Backup(p) // the other node notices, and asks again
		}
	})
}

// trim deletes what no live node needs from the log. It does so only while a majority has the
// rest in its stores, and keeps some for a node that is down.
func (lt *leaderTerm) trim() {
	n := lt.node
	nodes := n.members.list()
	live, size := nodes.alive(), max(n.size(), len(nodes))
	if !n.hasMajority(nodes) {
		return
	}
	needed := n.head.Load()
	for _, m := range live {
		needed = min(needed, m.savedOf(n.clusterLog.id))
	}
	if len(live) < size {
		lt.mu.Lock()
		enough := len(lt.checkpoints) > absentBytes>>20
		if enough {
			needed = min(needed, lt.checkpoints[0])
		}
		if lt.mu.Unlock(); !enough {
			return
		}
	}
	// The last record that a node has saved is kept, so the log is never empty and a gap can always be seen.
	if needed == 0 {
		return // to JetStream that would mean everything
	}
	if err := n.clusterLog.trim(lt.ctx, needed); err != nil {
		n.log.Debug("cannot trim the log", "error", err)
	} else {
		n.log.Debug("trimmed the log", "first", needed)
	}
}
