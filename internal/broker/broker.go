// Package broker is the path of a message: from a client through the rules to the store and the
// sessions. publish.go has that path from top to bottom. The package knows nothing of sockets or packets.
//
// The state is in the packages below this one, each behind its own lock. The broker puts them together,
// and orders the steps that must be one across several of them. docs/architecture.md has the order of locks.
package broker

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/broker/births"
	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/flows"
	"github.com/vtmq/vtmq/internal/broker/held"
	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/broker/match"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/quota"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Options are what a Broker is made from.
type Options struct {
	// InCluster is set for a cluster's leader. It stores clean sessions too, since their connections go on under the next one.
	InCluster bool
	Store     storage.Backend
	// Standby is the keeper of the store, if it has one.
	Standby *Standby
	Policy  *access.Policy
	Hooks   Hooks
	Limits  message.Limits
	Meaning catalogue.Settings
	// Embedder is nil if messages are routed by their words alone.
	Embedder semantic.Embedder
	Direct   directsvc.Settings
	Version  string
	Log      *slog.Logger
}

// A Broker routes messages between clients.
type Broker struct {
	// Admin makes changes, Inspect answers questions, Direct serves the clients that deliver directly, and Replays reads recorded messages.
	Admin   *admin.Admin
	Inspect *inspect.Inspector
	Direct  *directsvc.Directory
	Replays *replay.Replays
	Traffic stats.Traffic

	inCluster  bool
	limits     message.Limits
	hooks      Hooks
	identity   string
	store      storage.Backend
	log        *slog.Logger
	controller Controller
	policy     atomic.Pointer[access.Policy]

	shared         delivery.Shared
	router         *routing.Router
	registry       *registry.Registry
	retained       *retained.Values
	held           *held.Queues
	births         *births.Table
	matches        *match.Peers
	catalogue      *catalogue.Set
	remoteSessions *remotes.Sessions
	questions      bridgeQuestions
	monitor        *flows.Monitor
	samples        stats.Samples
	tenants        stats.Tenants
	quotas         *quota.Enforcer
	workers        *worker.Group
	groupSignal    worker.Signal // wakes the dispatcher of splits and $share groups

	// rulesMu is read-held while retained values are read from the disk by the rules, and held to change those.
	// Publishers never take it.
	rulesMu sync.RWMutex
	// retainMu makes one step of storing a retained or held message and delivering it, of subscribing and
	// reserving the place of the retained values, and of changing the rules. Neither lock guards data, but
	// since the rules stand still while either is held, their table may then be read.
	retainMu sync.Mutex
	rules    *virtualtopic.Table

	// matchMu makes one step of recording a $match message and noting who gets it.
	matchMu sync.Mutex
	links   announcer
}

// New loads a broker from its store. Until Start, it does nothing by itself.
func New(o Options) (*Broker, error) {
	snapshot, err := o.Store.Load()
	if err != nil {
		return nil, err
	}
	standby := cmp.Or(o.Standby, NewStandby(o.Store))
	standby.Configure(o.Meaning)
	for _, known := range snapshot.Topics {
		standby.KeepTopic(known)
	}
	b := standby.broker
	*b = Broker{
		inCluster: o.InCluster, limits: o.Limits, hooks: o.Hooks, identity: snapshot.Identity, store: o.Store, log: o.Log, rules: snapshot.Rules,
		catalogue: standby.Set, matches: match.New(), remoteSessions: remotes.LoadSessions(o.Store, snapshot),
		workers: worker.NewGroup(), groupSignal: worker.NewSignal(),
	}
	if err := b.assemble(o, snapshot); err != nil {
		return nil, err
	}
	err = b.catalogue.UseModel(catalogue.Model{
		Embedder: o.Embedder, Store: o.Store, Stop: b.workers.Done(), OnTopic: b.router.TopicChanged, OnPhrases: b.router.SettingsChanged,
	})
	if err != nil {
		return nil, err
	}
	b.router.Accounts.Load(snapshot)
	b.SetPolicy(o.Policy)
	for name, count := range snapshot.Damaged {
		b.shared.Drops.Add(message.DropDamaged, "", name, count)
	}
	for _, record := range snapshot.RemoteSessions {
		b.router.SetRemoteSession(record, b.remoteSessions.Traffic(record.Remote))
	}
	b.Admin.LoadRules(snapshot)
	b.registry.Load(snapshot, standby.Standby)
	sessionOf := func(clientID string) *session.Session {
		if info := b.registry.Find(clientID); info != nil {
			return info.Session
		}
		return nil
	}
	b.retained.LoadStreams(snapshot.RetainedStreams, sessionOf)
	b.Replays.Load(snapshot, sessionOf)
	renameTopics, err := b.Admin.Recover()
	if err != nil {
		b.Close()
		return nil, err
	}
	b.finishLoading(renameTopics)
	return b, nil
}

// finishLoading runs work that grows with the store, and that no message depends on. A cluster's clients are
// waiting for their new leader, so there it goes on in the background.
func (b *Broker) finishLoading(work func()) {
	if b.inCluster {
		b.workers.Go(work)
	} else {
		work()
	}
}

// assemble makes the parts, each after those that it uses.
func (b *Broker) assemble(o Options, snapshot storage.Snapshot) (err error) {
	b.shared.Shared = session.Shared{Store: o.Store, Log: o.Log, MaxQueue: o.Limits.MaxQueue, QueueQoS0: o.Limits.QueueQoS0, OnRoom: b.groupSignal.Wake}
	b.births = births.Load(o.Store, snapshot.Births, births.MaxBytes, o.Log)
	b.shared.Decode = b.births.Decode
	changes, oldNames := history.Open(o.Store, snapshot.History), oldnames.Load(o.Store, snapshot)
	b.monitor = flows.New(&b.shared)
	b.router = routing.New(routing.Options{
		Rules: b.rules, Shared: &b.shared, Catalogue: b.catalogue, OldNames: oldNames, BrokerID: b.identity,
		Limits:        o.Limits,
		NoClientBinds: o.Hooks.EdgeACL,
		OnChange:      b.routingChanged, OnTraffic: b.monitor.Add, HasHeld: func(names []string) bool { return b.held.Has(names) },
	})
	b.rules = b.rules.Knowing(struct {
		*catalogue.Set
		*oldnames.Tracker
	}{b.catalogue, oldNames})
	b.links.router, b.links.last = b.router, remotes.NewAnnouncement(b.identity)
	b.retained = retained.New(retained.Options{
		Store: o.Store, Shared: &b.shared, Router: b.router, Rules: b.rules, RulesLock: b.rulesMu.RLocker(), InOrder: b.inOrder,
	})
	b.held = held.Load(held.Options{Store: o.Store, Shared: &b.shared, Router: b.router, Catalogue: b.catalogue, InOrder: b.inOrder}, snapshot.Held)
	b.Replays = replay.New(replay.Options{Store: o.Store, Shared: &b.shared, Router: b.router})
	b.quotas = quota.New(b.census())
	b.quotas.Set(b.rules.Quotas())
	b.registry = registry.New(registry.Options{
		Store: o.Store, Shared: &b.shared.Shared, Router: b.router, OldNames: oldNames,
		MaxExpiry: o.Limits.SessionExpiry, StoreClean: o.InCluster,
		PublishWill: b.publishWill, OnDetach: b.presenceChanged,
		Admit: b.quotas.Admit, Count: b.quotas.CountConnection, OnPresence: b.publishEvent,
	})
	b.Direct, err = directsvc.New(directsvc.Options{
		Router: b.router, Drops: &b.shared.Drops, Settings: o.Direct, RelayOnly: o.Hooks.RelayOnly, Done: b.workers.Done(),
		MaxPayload: min(o.Limits.MaxPacketSize, cmp.Or(o.Limits.MaxPayloadSize, o.Limits.MaxPacketSize)),
	})
	b.Admin = admin.New(admin.Options{
		Broker: ruleChanges{b}, Store: o.Store, Shared: &b.shared.Shared, Router: b.router, Rules: b.rules, Registry: b.registry, Retained: b.retained,
		Held: b.held, Direct: b.Direct, OldNames: oldNames, Catalogue: b.catalogue, History: changes, Workers: b.workers,
		Replays: b.Replays, Limits: o.Limits,
	})
	b.Inspect = inspect.New(inspect.Options{
		Store: o.Store, Shared: &b.shared, Router: b.router, Registry: b.registry, Retained: b.retained, Held: b.held, Matches: b.matches,
		Direct: b.Direct, Monitor: b.monitor, Catalogue: b.catalogue, History: changes, Traffic: &b.Traffic, Samples: &b.samples, Tenants: &b.tenants, Version: o.Version,
	})
	return err
}

// routingChanged wakes the workers for which a change of rules, rights or subscriptions may have brought work.
func (b *Broker) routingChanged() {
	if !b.held.IsEmpty() {
		b.held.Signal.Wake()
	}
	b.presenceChanged()
}

// presenceChanged wakes those that depend on which clients are connected.
func (b *Broker) presenceChanged() {
	if b.Direct.Wake(); b.router.HasGroups() {
		b.groupSignal.Wake()
	}
}

// inOrder runs a step under retainMu.
func (b *Broker) inOrder(step func()) {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	step()
}

// Start ends what has expired while the broker was down, and starts its workers.
// It must return before the first Connect.
func (b *Broker) Start(controller Controller, egress admin.Egress) error {
	b.controller = controller
	// In a cluster, a client with an assigned ID may still be connected, and is about to rejoin.
	if !b.inCluster {
		if err := b.Admin.ExpireOwnRules(time.Now()); err != nil {
			return err
		}
	}
	b.catalogue.AttachVectors()
	b.workers.Go(b.catalogue.Embedding)
	b.finishLoading(b.registry.Start(b.retained.LastStamp()))
	enablePriorities(b.router.Prioritized()...)
	b.Admin.Start(egress)

	publishStats := b.statsPublisher()
	b.finishLoading(func() {
		publishStats()
		b.workers.Every(stats.SampleEvery, publishStats)
	})
	b.workers.Every(routing.TickEvery, b.router.Tick)
	b.workers.OnSignal(b.held.Signal, b.held.Step)
	b.workers.OnSignal(b.groupSignal, sharegroup.NewDispatcher(&b.shared, b.router.NewGroupPlanner()).Step)
	b.workers.OnSignal(b.Direct.Signal, b.Direct.Review)
	b.workers.OnSignal(b.Replays.Signal, b.Replays.Follow)
	b.workers.Every(time.Second, b.Replays.Review)
	b.workers.Every(time.Second, b.retained.ReviewStreams)
	b.workers.Every(time.Second, b.monitor.Tick)
	b.workers.Every(time.Minute, func() { b.registry.InStep(b.quotas.Forget) })
	b.startUpkeep()
	return nil
}

// startUpkeep starts the workers that write to the store.
func (b *Broker) startUpkeep() {
	b.Admin.StartUpkeep()
	b.router.ExpireOldNames(time.Now())
	b.workers.Every(oldnames.SaveEvery, func() { b.router.ExpireOldNames(time.Now()) })
	expireValues := func() {
		if err := b.retained.Expire(b.workers.Err); err != nil && b.workers.Err() == nil {
			b.log.Error("cannot delete expired retained values", "error", err)
		}
	}
	b.workers.Go(expireValues)
	b.workers.Every(time.Minute, expireValues)
	b.workers.Every(100*time.Millisecond, b.Inspect.SpaceLog())
	b.workers.Sparingly(b.Inspect.WarningLog())
	b.workers.Sparingly(b.expireQueued)
	b.workers.Sparingly(b.limitRecordings)
	b.workers.Every(time.Second, b.store.TrimRecordings)
}

// expireQueued deletes expired messages from the queues that nobody reads.
func (b *Broker) expireQueued() {
	expire := func(some func(nowMilli int64) bool) {
		for b.workers.Err() == nil && some(time.Now().UnixMilli()) {
		}
	}
	for _, e := range b.registry.List(func(_ virtualtopic.Client, connected bool) bool { return !connected }) {
		expire(e.Expire)
	}
	for _, q := range b.router.GroupQueues() {
		expire(q.Expire)
	}
}

// Close disconnects every client and stops all work. Wills are kept for the next start.
func (b *Broker) Close() {
	b.Direct.Stop()
	b.registry.Close()
	b.shared.Stopping.Store(true)
	b.workers.Stop()
	b.Admin.SaveCounts()
	b.shared.Loaders.Wait()
}

// Identity tells this broker from others.
func (b *Broker) Identity() string { return b.identity }

// Stats measures the broker. Its cost grows with the number of sessions.
func (b *Broker) Stats() stats.Snapshot { return b.Inspect.Stats() }

// Policy is the rights in force. The edge checks logins.
func (b *Broker) Policy() *access.Policy { return b.policy.Load() }

// SetPolicy puts new rights in force. Call WithdrawGrants once the edge has ended the logins that are gone.
func (b *Broker) SetPolicy(policy *access.Policy) {
	b.changingRules(func() {
		b.policy.Store(policy)
		b.router.SetACL(policy.Rights(&b.router.Accounts))
	})
}

// WithdrawGrants makes the services that deliver directly ask for their rights again.
func (b *Broker) WithdrawGrants() {
	if !b.Policy().Open() {
		b.Direct.WithdrawGrants()
	}
}
