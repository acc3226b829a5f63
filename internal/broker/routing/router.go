// Package routing says where a message goes. The Router keeps the rules in force, the subscriptions,
// and the session or queue that each of them leads to. A Planner turns a publisher's topic name into
// a Plan, which is used again until a change bears on it.
//
// A plan shows the Router as it was at one moment. A publisher whose plan is still valid takes no lock here.
// The catalogue is asked nothing under a lock of this package, so a slow answer holds up only the caller that needs it.
package routing

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Options are what a Router is made from. Its functions are called without the lock that guards the Router's state.
type Options struct {
	// Rules changes only inside Prepare, ReadAfter, Apply and SetACL. Whoever keeps those from running may read it with no lock.
	Rules     *virtualtopic.Table
	Shared    *delivery.Shared
	Catalogue *catalogue.Set
	OldNames  *oldnames.Tracker
	Limits    message.Limits
	// NoClientBinds refuses the messages that would go by a bind which a client has made.
	NoClientBinds bool
	// BrokerID tells this broker from those that it has proxies to.
	BrokerID string
	// OnChange is called after each change that can give a message other receivers. It must not block.
	OnChange func()
	// HasHeld reports whether messages wait for a first subscriber under any of a topic's names.
	HasHeld func(names []string) bool
	// OnTraffic is told of each plan that is used during a traffic measurement, once for each.
	OnTraffic func(Sighting)
}

// A Router is safe for concurrent use.
type Router struct {
	// Accounts are for the ACL to read.
	Accounts access.Accounts

	shared        *delivery.Shared
	catalogue     *catalogue.Set
	oldNames      *oldnames.Tracker
	limits        message.Limits
	noClientBinds bool
	onChange      func()
	hasHeld       func(names []string) bool
	onTraffic     func(Sighting)

	started time.Time
	// clock is the time since started, to a tenth of a second. It is cheap enough to read for each message.
	clock     atomic.Int64
	rights    atomic.Pointer[rights]
	hasGroups atomic.Bool
	budget    budget
	recent    recentMessages
	watches   watches

	// planning guards no data. It is read-held while a plan is worked out, and held by Subscribe and Apply
	// until their follow-up is done, so that no plan has a new subscription or rule before that.
	planning sync.RWMutex
	renames  atomic.Uint64 // counts the changes that have given some name another topic

	mu            sync.RWMutex // guards all below
	rules         *virtualtopic.Table
	subscriptions virtualtopic.Subscriptions
	sessions      map[string]*session.Session // by client ID
	splits        map[uint64]*split           // by lineage
	shares        map[storage.Owner]*share
	endedShares   []*sharegroup.Queue           // for the dispatcher to delete
	outlets       map[uint64]*outlet.Outlet     // by lineage
	recordings    map[uint64]*storage.Recording // by lineage
	barriers      map[uint64]drainBarrier       // by lineage
	topology      *remotes.Topology
	changes       changeLog
	phrases       map[virtualtopic.Phrase]int // the uses of each
	// unlock has yet to tell the catalogue of phraseEvents, and to call OnChange if notify is set.
	phraseEvents []phraseEvent
	notify       bool
}

// New returns a Router with rules and no session.
func New(o Options) *Router {
	r := &Router{
		shared: o.Shared, catalogue: o.Catalogue, oldNames: o.OldNames, limits: o.Limits, noClientBinds: o.NoClientBinds,
		onChange: o.OnChange, hasHeld: o.HasHeld, onTraffic: o.OnTraffic, rules: o.Rules.Knowing(nil), started: time.Now(), topology: remotes.NewTopology(o.BrokerID),
		sessions: map[string]*session.Session{}, splits: map[uint64]*split{}, shares: map[storage.Owner]*share{},
		outlets: map[uint64]*outlet.Outlet{}, recordings: map[uint64]*storage.Recording{}, barriers: map[uint64]drainBarrier{}, phrases: map[virtualtopic.Phrase]int{},
	}
	o.Shared.SetAside = r.setAside
	return r
}

// unlock releases mu, which is held for writing, and then announces what has changed under it.
func (r *Router) unlock() {
	notify, events := r.notify, r.phraseEvents
	r.notify, r.phraseEvents = false, nil
	r.hasGroups.Store(len(r.splits)+len(r.shares)+len(r.endedShares) > 0)
	r.mu.Unlock()
	for _, e := range events {
		r.tellCatalogue(e)
	}
	if notify {
		r.onChange()
	}
}

// TickEvery is how often Tick is to be called.
const TickEvery = 100 * time.Millisecond

// Tick advances the clock by which plans do their occasional work.
func (r *Router) Tick() { r.clock.Store(int64(time.Since(r.started))) }

// Read shows look the rules and subscriptions as they are at one moment. look must not call the Router.
// If it asks the table about phrases or old names, it may be called again, and only its last call counts.
func (r *Router) Read(look func(*virtualtopic.Table, *virtualtopic.Subscriptions)) {
	r.inquire(func(in *inquiry) {
		r.mu.RLock()
		defer r.mu.RUnlock()
		look(r.rules.Knowing(in), &r.subscriptions)
	})
}

// MayReach is false if nobody could receive a message on any topic under a filter.
func (r *Router) MayReach(filter string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.MayReach(&r.subscriptions, filter)
}

// ClientByID adds its user to the ID of a client that has subscriptions.
func (r *Router) ClientByID(clientID string) virtualtopic.Client {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return virtualtopic.Client{ID: clientID, User: r.subscriptions.ClientByID(clientID).User}
}

// Rule returns the rule with an ID, or nil.
func (r *Router) Rule(id string) *virtualtopic.Rule {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.Rule(id)
}

// AllRules lists the rules in force, in no particular order.
func (r *Router) AllRules() []*virtualtopic.Rule {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.Unsorted()
}

// OutboundRules lists the pushes and proxies.
func (r *Router) OutboundRules() []*virtualtopic.Rule {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.OutboundRules()
}

// Names lists all the names of a topic, the actual one first.
func (r *Router) Names(name string) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.Names(name)
}

// CheckName applies the limits on a topic name or filter.
func (r *Router) CheckName(name string) error {
	switch limits, name := r.limits, topic.Local(name); {
	case len(name) > limits.MaxTopicLength:
		return fmt.Errorf("the topic is longer than %d bytes (limits.max_topic_length)", limits.MaxTopicLength)
	case topic.Depth(name) > limits.MaxTopicDepth:
		return fmt.Errorf("the topic has more than %d levels (limits.max_topic_depth)", limits.MaxTopicDepth)
	}
	return nil
}

// SetRemote takes what a remote has announced, and reports whether that is news.
func (r *Router) SetRemote(remote string, a remotes.Announcement) (changed bool) {
	r.mu.Lock()
	defer r.unlock()
	if changed = r.topology.SetRemote(remote, a); changed {
		r.changed(change{everything: true})
	}
	return changed
}

// Announcement says where this broker's proxies lead.
func (r *Router) Announcement() remotes.Announcement {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.topology.Announcement(r.rules)
}

// A Link is the client of another broker's proxies.
type Link struct {
	virtualtopic.Client
	Session  *session.Session
	BrokerID string
}

// Links lists them in no particular order.
func (r *Router) Links() (links []Link) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for clientID, brokerID := range r.topology.Links() {
		links = append(links, Link{r.subscriptions.ClientByID(clientID), r.sessions[clientID], brokerID})
	}
	return links
}
