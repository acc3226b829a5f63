package cluster

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Options are what a Node is made from.
type Options struct {
	Settings Settings
	Store    storage.Options
	// Rules are the config file's.
	Rules []virtualtopic.Spec
	// Bind, if set, opens the node's ports. If it fails, so will the node's start, and the cluster is not given Rules.
	Bind func() error
	// Reload reloads this node's config, when the leader asks for that.
	Reload func() error
	// Open starts the broker of a leader.
	Open    func(*storage.Store, *broker.Standby) (Service, error)
	Version string
	// Model is the ID of the model for routing by meaning, or empty.
	Model  string
	Config ConfigDigests
	// Cancel, when it is closed, ends Start's wait to be let into the cluster.
	Cancel <-chan struct{}
	Log    *slog.Logger
}

// A Node is one member of a cluster.
type Node struct {
	Edge *Edge

	options Options
	log     *slog.Logger
	runID   string
	network *network
	replica *replica
	members members

	// The node's goroutine owns these.
	clusterLog *clusterLog
	started    time.Time
	checked    time.Time            // when it last made sure that the log is still there
	lastLed    time.Time            // when it last heard of a leader
	seed       atomic.Pointer[seed] // nil unless the node has a seed that is yet to be installed or set aside

	head    atomic.Uint64              // the last record that it has appended
	leading atomic.Pointer[leaderTerm] // nil while it follows

	mu    sync.Mutex
	state announcement

	rosterMu    sync.Mutex // orders changes of savedRoster
	savedRoster atomic.Pointer[savedRoster]
	rosterSends rate.Sometimes
	// Only a leader sets these.
	admitted atomic.Pointer[admission]
	copies   atomic.Pointer[logCopies]

	rulesMu sync.Mutex // orders giving rules to the cluster
	rules   []virtualtopic.Spec

	ctx     context.Context
	stop    context.CancelFunc
	serving chan struct{} // closed once the edge has had a leader, or been isolated
	served  sync.Once
	stopped chan struct{}
	err     error                 // set before stopped is closed
	failure atomic.Pointer[error] // why another goroutine has stopped the node
	workers sync.WaitGroup
}

// Start opens the store, waits until the node may take part, and does that in the background.
func Start(o Options) (_ *Node, err error) {
	n := &Node{options: o, log: o.Log, runID: rand.Text()[:12], rules: o.Rules, started: time.Now(), serving: make(chan struct{}), stopped: make(chan struct{})}
	n.state = announcement{Name: o.Settings.Name, Run: n.runID, Version: o.Version, Model: o.Model, SkipsVoid: true}
	n.Edge = &Edge{name: o.Settings.Name, conns: map[uint64]*edgeConn{}, attached: make(chan struct{})}
	if n.replica, err = openReplica(o.Store, o.Log); err != nil {
		return nil, err
	}
	if n.replica.currentStatus().Log == "" {
		// This comes before the first announcement, so that the others leave the lead to a node with a seed.
		n.state.Seed, err = n.findSeed()
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	if err == nil {
		err = n.connect()
	}
	if err != nil {
		n.stop()
		return nil, errors.Join(err, n.replica.closeStore())
	}
	n.announce()
	differences, draining := map[difference]int{}, new(drain)
	n.every(tick, func() {
		n.members.age(n.network.isLinked)
		n.members.forget(n.roster().roster)
		n.announce()
		n.Edge.report()
		n.logDifferences(differences)
	})
	n.every(tick, func() { n.drainStep(draining) })
	n.every(tick, func() {
		if err := n.resize(); err != nil {
			n.log.Debug("cannot bring the members in line yet", "error", err)
		}
	})
	n.workers.Go(n.guideJetStream)
	n.workers.Go(n.snapshotAfterJoining)
	n.every(time.Second, func() {
		if err := n.replica.save(); err != nil {
			n.log.Error("cannot note how far the store has followed the cluster", "error", err)
		}
	})
	go func() {
		defer close(n.stopped)
		for n.err == nil && n.ctx.Err() == nil {
			var term uint64
			if term, n.err = n.follow(); n.err == nil && term != 0 {
				n.err = n.lead(term)
			}
			if n.err != nil {
				if n.err = n.replica.noteDamage(n.err); n.err == nil {
					n.dropSeed()
				}
			}
		}
	}()
	return n, nil
}

// connect asks to be let in, and then opens the node's links.
func (n *Node) connect() error {
	o := &n.options
	saved, err := askToJoin(o, n.seed.Load())
	if err != nil {
		return err
	}
	n.savedRoster.Store(&saved)
	n.started, n.rosterSends.Interval = time.Now(), tick/2
	if n.network, err = openNetwork(o, memberRole(&o.Settings, saved)); err != nil {
		return err
	}
	a := &n.state
	a.Started, a.Config, a.Address, a.Joined, a.Roster, a.Member = n.started.UnixMilli(), o.Config, o.Settings.address(), saved.Joined, saved.rosterStamp, saved.Member
	if n.network.server != nil {
		a.RaftID = n.network.server.Node()
	}
	if err = errors.Join(n.listenForReloads(), n.listenForNodeRequests(), n.listenForRosters(), n.listenForAnnouncements(), n.listenForJoins()); err != nil {
		n.network.close()
	}
	return err
}

// fail stops the node from any goroutine.
func (n *Node) fail(err error) {
	n.failure.CompareAndSwap(nil, &err)
	n.stop()
}

func (n *Node) every(interval time.Duration, work func()) {
	n.workers.Go(func() {
		for wait.Sleep(n.ctx, interval, nil) {
			work()
		}
	})
}

// Serving is closed once the node can answer clients: it has found a leader, or given up for now.
func (n *Node) Serving() <-chan struct{} { return n.serving }

// Stopped is closed if the node has been removed from its cluster, or has failed. Close tells why it has failed.
func (n *Node) Stopped() <-chan struct{} { return n.stopped }

// updateState changes what the node announces, and announces it at once.
func (n *Node) updateState(change func(*announcement)) {
	n.mu.Lock()
	before := n.state
	change(&n.state)
	changed := n.state != before
	n.mu.Unlock()
	if changed {
		n.announce()
	}
}

func (n *Node) ownState() announcement {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

func (n *Node) announce() {
	n.mu.Lock()
	defer n.mu.Unlock()
	a, at := n.state, n.replica.currentStatus()
	a.Log, a.Seq, a.Saved, a.Connections = at.Log, at.position.Seq, n.replica.savedSeq(), n.Edge.connections()
	a.Head, a.Store = n.head.Load(), at.state
	n.members.record(a)
	_ = n.network.conn.Publish(announceSubject, toJSON(a)) // the others notice silence
}

// SetRules makes the config file's rules the cluster's, unless they are those that this node gave
// it last. So a node that restarts with an old file does not undo what another's has changed.
func (n *Node) SetRules(rules []virtualtopic.Spec) error {
	n.rulesMu.Lock()
	defer n.rulesMu.Unlock()
	if err := n.submitRules(rules); err != nil {
		return err
	}
	n.rules = rules
	return nil
}

// submitRules needs no leader if nothing has changed, so a node that is cut off can reload its logins.
func (n *Node) submitRules(rules []virtualtopic.Spec) error {
	before, given := n.replica.currentStatus().Submitted, submittedRules{}
	if len(rules) > 0 {
		sum := sha256.Sum256(toJSON(call{Rules: rules}))
		given = submittedRules{hex.EncodeToString(sum[:]), before.Store}
		if leader := n.members.list().leader(); leader != nil && leader.Ready {
			given.Store = leader.Identity
		}
	}
	if given == before {
		return nil
	}
	if _, err := n.Edge.call(call{Rules: append([]virtualtopic.Spec{}, rules...)}, leaderTimeout); err != nil {
		return err
	}
	n.replica.updateStatus(func(st *replicaStatus) { st.Submitted = given })
	return n.replica.save()
}

func (n *Node) markServing() { n.served.Do(func() { close(n.serving) }) }

// onAttached is called when the edge has a new leader. It opens the ports and submits the config file's rules.
func (n *Node) onAttached() {
	n.workers.Go(func() {
		defer n.markServing()
		if bind := n.options.Bind; bind != nil && bind() != nil {
			return
		}
		n.rulesMu.Lock()
		defer n.rulesMu.Unlock()
		if err := n.submitRules(n.rules); err != nil && n.ctx.Err() == nil {
			n.log.Error("the cluster has not taken this node's config rules", "error", err.Error())
		}
	})
}

// Close ends this node's connections, hands the lead on if it has that, and closes the store.
func (n *Node) Close() error {
	n.updateState(func(a *announcement) { a.Draining = true })
	if lt := n.leading.Load(); lt != nil {
		_ = lt.prepareSuccessor(n.ctx) // with none, the others elect one if they can
	}
	n.stop()
	<-n.stopped
	n.Edge.close()
	n.workers.Wait()
	err := errors.Join(n.err, n.replica.closeStore(), n.replica.save())
	if failure := n.failure.Load(); failure != nil {
		err = errors.Join(*failure, err)
	}
	n.updateState(func(a *announcement) { a.Leaving = true })
	n.network.close()
	return err
}
