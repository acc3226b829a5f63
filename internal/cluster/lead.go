package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/storage"
)

const (
	// pulseTicks is how often an idle leader commits, to learn whether it still is one.
	pulseTicks = 8
	trimTicks  = 20
	// absentBytes is how much of the log is kept for a node that is down. Past it, that node copies the store.
	absentBytes = 256 << 20
)

var errNoMajority = errors.New("it no longer hears a majority of the nodes")

// A reign is one term of this node as the leader.
type reign struct {
	node *Node
	term uint64
	// life ends when it may commit no more.
	life context.Context
	end  context.CancelCauseFunc

	mu sync.Mutex
	// last is the log's newest record. marks are where it stood, about once a megabyte.
	last    uint64
	marks   []uint64
	pending int
}

// replicate is called by the store for each commit, before that is applied.
func (r *reign) replicate(delta storage.Delta) (storage.Position, error) {
	const markBytes = 1 << 20
	// The commit before this one is in the store by now.
	r.node.replica.move(func(p *place) { p.position.Seq = r.last })
	writer := r.node.writer(r.term)
	last, err := r.node.journal.appendDelta(r.life, r.last, writer, delta)
	if err != nil {
		r.end(err)
		return storage.Position{}, err
	}
	r.node.head.Store(last)
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.last, r.pending = last, r.pending+len(delta)+128; r.pending >= markBytes; r.pending -= markBytes {
		r.marks = append(r.marks[max(0, len(r.marks)-absentBytes/markBytes):], last)
	}
	return storage.Position{Log: r.node.journal.id, Seq: last, Writer: writer}, nil
}

// lead runs the cluster's broker until this node stops or loses the lead.
func (n *Node) lead(term uint64) (err error) {
	r := &reign{node: n, term: term, last: term}
	r.life, r.end = context.WithCancelCause(context.Background())
	defer r.end(nil)
	n.head.Store(term)
	n.replica.setCondition(current)
	n.set(func(a *announcement) { a.Term, a.Follows, a.Ready = term, 0, false })
	defer n.set(func(a *announcement) { a.Term, a.Ready, a.Identity, a.UntouchedAt = 0, false, "", 0 })
	if err := n.replica.reopen(r.replicate); err != nil {
		return err
	}
	var watching sync.WaitGroup
	watching.Go(r.watch)
	err = r.serve(n.replica.store)

	// The last commit says that the sessions were cut off by a stop, but it is not worth a long wait.
	defer time.AfterFunc(askPatience, func() { r.end(context.DeadlineExceeded) }).Stop()
	err = errors.Join(err, n.replica.closeStore())
	r.end(context.Canceled)
	watching.Wait()
	if err != nil || n.life.Err() != nil {
		return err
	}
	n.log.Warn("this node is no longer the leader", "cause", context.Cause(r.life).Error())
	return n.replica.reopen(nil)
}

// watch ends the reign as soon as it is clear that the log would.
func (r *reign) watch() {
	n := r.node
	for lonely := 0; r.life.Err() == nil; {
		roll := n.members.roll()
		if lonely++; n.hasMajority(roll) {
			lonely = 0
		}
		switch leader := roll.leader(); {
		case leader != nil && leader.Term > r.term && leader.Log == n.journal.id:
			r.end(errDeposed)
		case lonely > 0 && n.options.Settings.size() > 0 || lonely > silentTicks:
			r.end(errNoMajority)
		}
		select {
		case <-time.After(tick):
		case <-r.life.Done():
		case <-n.life.Done():
			select {
			case <-time.After(2 * askPatience): // a stop does not wait long for the log
				r.end(context.DeadlineExceeded)
			case <-r.life.Done():
			}
		}
	}
}

func (r *reign) serve(store *storage.Store) error {
	n := r.node
	service, err := n.options.Open(store, store.Backup, broker.Leader)
	if errors.Is(err, storage.ErrNotReplicated) {
		return nil
	} else if err != nil {
		return err
	}
	c := newCore(service, store, n.log)
	defer c.close()
	doors, err := n.network.conn.Subscribe(doorSubject(n.run, "*"), func(request *nats.Msg) { r.admit(c, request) })
	if err != nil {
		return err
	}
	defer doors.Unsubscribe() //nolint:errcheck // it fails only with the connection

	var trimming sync.WaitGroup
	defer trimming.Wait()
	for ticks := 0; ; ticks++ {
		// In this order, so that all records up to there are known to hold nothing of users'.
		untouchedAt := r.newest()
		if !service.Broker.Untouched() {
			untouchedAt = 0
		}
		n.set(func(a *announcement) { a.Identity, a.UntouchedAt = service.Broker.Identity(), untouchedAt })
		// A store that was brought in is safe only once a majority has copied it.
		if up := n.Edge.uplink(); (up == nil || up.term != r.term) && r.copied() {
			n.replica.move(func(p *place) { p.Base = 0 })
			n.Edge.attach(c.localLine(), r.term)
			n.leaveIsolation()
			n.set(func(a *announcement) { a.Ready = true })
			n.log.Info("leading", "term", r.term)
			n.attached(false)
		}
		if ticks%pulseTicks == 0 {
			store.Barrier()
		}
		if ticks%trimTicks == trimTicks-1 {
			trimming.Go(r.trim)
		}
		select {
		case <-time.After(tick):
		case <-store.Stopped():
			return nil // closing it tells why
		case <-r.life.Done():
			return nil
		case <-n.life.Done():
			return nil
		}
	}
}

func (r *reign) newest() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

func (r *reign) copied() bool {
	n, base := r.node, r.node.replica.at().Base
	holders := slices.DeleteFunc(n.members.roll().alive(), func(m member) bool { return m.Store != current || m.savedOf(n.journal.id) < base })
	return base == 0 || len(holders) > n.options.Settings.size()/2
}

// admit opens a pipe for another node.
func (r *reign) admit(c *core, request *nats.Msg) {
	n := r.node
	p, err := acceptPipe(n.network.conn, request)
	if err != nil {
		return
	}
	work := func() { c.serve(p) }
	if request.Subject == doorSubject(n.run, forCopy) {
		work = func() {
			defer p.Close()
			defer c.whenClosing(func() { p.Close() })()
			// The backup is at least this far.
			if _, err := p.Write(binary.BigEndian.AppendUint64(nil, n.replica.at().position.Seq)); err == nil {
				_ = c.store.Backup(p) // the other node notices, and asks again
			}
		}
	}
	if !c.start(work) {
		p.Close()
	}
}

// trim deletes what no live node needs from the log. It does so only while a majority has the
// rest in its stores, and keeps some for a node that is down.
func (r *reign) trim() {
	n := r.node
	roll := n.members.roll()
	live, size := roll.alive(), max(n.options.Settings.size(), len(roll))
	if !n.hasMajority(roll) {
		return
	}
	needed := r.newest()
	for _, m := range live {
		needed = min(needed, m.savedOf(n.journal.id))
	}
	if len(live) < size {
		r.mu.Lock()
		enough := len(r.marks) > absentBytes>>20
		if enough {
			needed = min(needed, r.marks[0])
		}
		if r.mu.Unlock(); !enough {
			return
		}
	}
	// The record that a node has saved stays, so the log is never empty and a gap always shows.
	if needed == 0 {
		return // to JetStream that would mean everything
	}
	if err := n.journal.trim(r.life, needed); err != nil {
		n.log.Debug("cannot trim the log", "error", err)
	} else {
		n.log.Debug("trimmed the log", "first", needed)
	}
}
