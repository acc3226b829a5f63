// Package broker is the path of a message: from a client through the rules to the store
// and the sessions. It also keeps the sessions' lifetimes, wills and retained values.
//
// It knows nothing of sockets or packets. Locks are taken in this order, and none from
// Client.mu on is held across I/O:
//
//	a resident's commandMu, editMu, lifeMu, Client.mu, retainMu, the directory's, replayMu, the store's Hold,
//	reachMu, a pool's, a session's own, routeMu, the catalogue's or an outlet's
//
// The catalogue's index is asked only without routeMu, because it calls back for rights.
package broker

import (
	"crypto/ed25519"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Limits bound what one client can ask of the broker.
type Limits struct {
	MaxTopicLength   int
	MaxTopicDepth    int
	MaxSubscriptions int
	MaxOwnRules      int
	// MaxOwnRulesTotal bounds those of all clients together. It is off when zero.
	MaxOwnRulesTotal int
	// MaxControlSize, in bytes, and MaxControlRate, a second, do not bind operators.
	MaxControlSize int
	MaxControlRate int
	// MaxQueue and SessionExpiry are off when zero.
	MaxQueue      int
	SessionExpiry time.Duration
}

// Options are what a Broker is made from.
type Options struct {
	Role    Role
	Store   storage.Backend
	Policy  *access.Policy
	Hooks   Hooks
	Limits  Limits
	Meaning catalogue.Settings
	Direct  DirectSettings
	// MaxPayload bounds the messages that go directly.
	MaxPayload int
	Version    string
	Log        *slog.Logger
}

// A Broker routes messages between clients.
type Broker struct {
	Traffic stats.Traffic

	role        Role
	touched     atomic.Bool // Untouched has been false
	store       storage.Backend
	limits      Limits
	hooks       Hooks
	version     string
	log         *slog.Logger
	started     time.Time
	controller  Controller
	egress      Egress // nil until Start
	identity    string
	policy      atomic.Pointer[access.Policy] // changed under lifeMu
	shared      session.Shared
	planBudget  planBudget
	catalogue   *catalogue.Catalogue
	matches     matches
	directory   directory
	history     *history.Log
	revision    atomic.Uint64 // of the latest change that is in force
	oldNames    oldNames
	wideFilters wideFilters
	watch       watch
	samples     samples
	// clock is the time since started, to a tenth of a second: cheap enough to read for each message.
	clock atomic.Int64

	conditionFailures atomic.Int64

	editMu  sync.Mutex                    // orders changes of rules; held until a change is stored and in force
	tallies map[uint64]storage.RuleCounts // as last saved, by line
	moved   chan struct{}                 // not nil while retained values move; closed when they have

	lifeMu   sync.Mutex // orders connecting, leaving and expiry; guards these and each resident
	closed   bool
	serving  time.Time // when Start had loaded everything
	presence presence
	seen     map[virtualtopic.Client]time.Time // the clients that have rules of their own

	// retainMu makes storing a retained value and delivering it one step, and so too
	// subscribing and reading retained values. The rules never change while it is held.
	retainMu sync.Mutex
	retained retainedValues

	// replayMu is write-held from adding a subscription or rule until its retained values
	// are queued. No plan is made meanwhile, so no newer message gets ahead of them.
	replayMu sync.RWMutex

	routeMu       sync.RWMutex // publishers take it only to make or check a plan
	rules         *virtualtopic.Table
	subscriptions virtualtopic.Subscriptions
	residents     map[string]*resident  // by client ID; changed under lifeMu too
	held          map[string]*heldQueue // by the topic that it began on; changed under retainMu too
	changes       changeLog
	splits        map[uint64]*pool          // by line; changed under editMu too
	outlets       map[uint64]*outlet.Outlet // likewise
	tails         map[uint64]tail           // by line
	shares        map[storage.Owner]*pool
	deserted      []*pool           // for the dealer to end
	links         map[string]string // the ID of each link's broker, by client ID
	reach         map[string]onward // where each remote leads

	reachMu sync.Mutex
	paths   []path // where this broker's proxies lead

	remoteSessions remoteSessions

	// loadedProxies are those that the store held, by line, until Start.
	loadedProxies map[uint64]*virtualtopic.Rule

	courierCall chan struct{}
	dealerCall  chan struct{}
	routerCall  chan struct{}
	stop        chan struct{}
	workers     sync.WaitGroup
}

// New loads a broker from its store. Until Start, all that it does by itself is finish moving retained values.
func New(o Options) (*Broker, error) {
	snapshot, err := o.Store.Load()
	if err != nil {
		return nil, err
	}
	b := &Broker{
		role: o.Role, store: o.Store, limits: o.Limits, hooks: o.Hooks, version: o.Version, log: o.Log, started: time.Now(),
		shared: session.Shared{Store: o.Store, Log: o.Log, MaxQueue: o.Limits.MaxQueue},
		rules:  snapshot.Rules, residents: map[string]*resident{}, seen: map[virtualtopic.Client]time.Time{},
		catalogue: catalogue.New(o.Store, o.Meaning, snapshot.Topics), held: map[string]*heldQueue{},
		identity: snapshot.Identity, tallies: map[uint64]storage.RuleCounts{},
		splits: map[uint64]*pool{}, outlets: map[uint64]*outlet.Outlet{}, shares: map[storage.Owner]*pool{},
		tails: map[uint64]tail{}, loadedProxies: map[uint64]*virtualtopic.Rule{},
		links: map[string]string{}, reach: map[string]onward{},
		courierCall: make(chan struct{}, 1), dealerCall: make(chan struct{}, 1), routerCall: make(chan struct{}, 1),
		stop: make(chan struct{}),
	}
	b.history, b.oldNames.store = history.Open(o.Store, snapshot.History), o.Store
	b.revision.Store(b.history.Revision())
	b.directory.services, b.directory.maxPayload = map[string]*service{}, o.MaxPayload
	if _, b.directory.issuer, err = ed25519.GenerateKey(nil); err != nil {
		return nil, err
	}
	b.remoteSessions.load(snapshot)
	b.SetDirect(o.Direct)
	b.shared.OnRoom = b.wakeDealer
	b.rules.SetPhraseMatcher(b.catalogue)
	b.wideFilters.store = o.Store
	b.rules.SetOldNameUse(oldNameUse{&b.oldNames, &b.wideFilters})
	b.SetPolicy(o.Policy)
	if err := b.load(snapshot); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Start ends what has expired while the broker was down, and starts its clocks.
// It must return before the first Connect.
func (b *Broker) Start(controller Controller, egress Egress) error {
	b.controller = controller
	// In a cluster, a client with an assigned ID may still be connected, and is about to rejoin.
	if b.role == Single {
		if err := b.expireOwnRules(time.Now()); err != nil {
			return err
		}
	}
	b.lifeMu.Lock()
	var ranked []*session.Session
	b.serving = time.Now()
	for _, r := range b.residents {
		b.markLeftover(r)
		if b.advance(r); !r.ended && b.ranks(r.record.Client, b.subscriptions.Of(r.ClientID())) {
			ranked = append(ranked, r.Session)
		}
	}
	b.lifeMu.Unlock()
	rank(ranked)
	b.editMu.Lock()
	b.egress = egress
	for line := range b.loadedProxies {
		b.outlets[line].ExpectReturns(true) // the last run may have ended before its messages had come back
	}
	b.carryExits()
	b.loadedProxies = nil
	b.editMu.Unlock()

	figures := newFigurePublisher(b)
	figures.publish()
	b.every(figuresEvery, figures.publish)
	b.every(100*time.Millisecond, func() { b.clock.Store(int64(time.Since(b.started))) })
	b.onCall(b.courierCall, (&courier{publisher{broker: b}}).round)
	b.onCall(b.dealerCall, (&dealer{publisher: publisher{broker: b, dealing: true}}).round)
	b.onCall(b.routerCall, b.reviewRoutes)
	b.every(time.Minute, b.expireRetained)
	b.every(time.Second, b.watch.expire)
	if b.role != Isolated {
		b.startUpkeep()
	}
	return nil
}

// startUpkeep starts the clocks that write to the store.
func (b *Broker) startUpkeep() {
	b.every(saveBacklogsEvery, func() {
		b.saveCounts(b.queueingRules)
		b.retireOrLog()
	})
	b.every(tailPoll, b.checkTails)
	b.expireOldNameUse(time.Now())
	b.every(saveLastSeenEvery, func() { b.expireOldNameUse(time.Now()) })
	b.every(time.Hour, b.expireDisplaced)
	b.every(saveCountsEvery, func() { b.saveCounts(b.rules.Rules) })
	b.every(time.Second, (&queueUpkeep{broker: b, logged: map[string]time.Time{}}).run)
	b.every(spaceEvery, new(spaceWatch{broker: b}).check)
	b.every(time.Hour, func() {
		if err := b.expireOwnRules(time.Now()); err != nil {
			b.log.Error("cannot end expired rules", "error", err)
		}
	})
}

func (b *Broker) every(interval time.Duration, work func()) {
	b.workers.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-b.stop:
				return
			}
		}
	})
}

func wake(call chan struct{}) {
	select {
	case call <- struct{}{}:
	default:
	}
}

// onCall runs round when it is woken, at least each second, and again at once while it reports more to do.
func (b *Broker) onCall(call chan struct{}, round func() (more bool)) {
	b.workers.Go(func() {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for {
			began := time.Now()
			var pause time.Duration
			if round() {
				wake(call)
			} else {
				pause = min(4*time.Since(began), time.Second/4) // looking in vain takes at most a fifth of a core
			}
			select {
			case <-time.After(pause):
			case <-b.stop:
				return
			}
			select {
			case <-call:
			case <-ticker.C:
			case <-b.stop:
				return
			}
		}
	})
}

// Close disconnects every client and stops all work. Wills are kept for the next start.
func (b *Broker) Close() {
	b.directory.stopping.Store(true)
	b.lifeMu.Lock()
	b.closed = true
	for _, r := range b.residents {
		b.interrupt(r)
	}
	b.lifeMu.Unlock()
	close(b.stop)
	b.shared.Stopping.Store(true)
	b.workers.Wait()
	b.saveCounts(b.rules.Rules)
	b.shared.Loaders.Wait()
}
