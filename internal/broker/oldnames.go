package broker

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxOldNameUses bounds the pairs of forward and publisher. maxOldNames is how many names of
	// one pair are told apart; past it, only time ends the use.
	maxOldNameUses = 250_000
	maxOldNames    = 256
	maxOldNameSize = 512
	// A connection may switch to a new name maxSwitches times at once, and then once a second. Each switch
	// costs a write and new plans, so one that keeps using both names counts as using the old one.
	maxSwitches = 20
	// unnamedClient stands for all the clients whose ID the broker assigned.
	unnamedClient = "(no client ID)"
)

// oldNames records who publishes through which forward.
type oldNames struct {
	store storage.History

	mu       sync.Mutex
	byLine   map[uint64]map[string]*oldNamePublisher
	byClient map[string]map[uint64]*oldNamePublisher
	byName   map[clientsName][]*oldNamePublisher // a gateway can publish through very many forwards
	count    int
}

type clientsName struct{ client, name string }

type oldNamePublisher struct {
	storage.OldName
	saved time.Time
}

// A renaming is a topic with several names that a plan's publisher reaches without a copy.
type renaming struct {
	topic    virtualtopic.Topic
	forwards []uint64 // the lines of those that its messages pass
}

func (o *oldNames) insert(record storage.OldName) *oldNamePublisher {
	use := &oldNamePublisher{record, record.At}
	if o.byLine == nil {
		o.byLine, o.byClient = map[uint64]map[string]*oldNamePublisher{}, map[string]map[uint64]*oldNamePublisher{}
		o.byName = map[clientsName][]*oldNamePublisher{}
	}
	if o.byLine[use.Lineage] == nil {
		o.byLine[use.Lineage] = map[string]*oldNamePublisher{}
	}
	if o.byClient[use.Client] == nil {
		o.byClient[use.Client] = map[uint64]*oldNamePublisher{}
	}
	o.byLine[use.Lineage][use.Client], o.byClient[use.Client][use.Lineage] = use, use
	for _, name := range use.Names {
		o.list(use, name)
	}
	o.count++
	return use
}

func (o *oldNames) list(use *oldNamePublisher, name string) {
	key := clientsName{use.Client, name}
	o.byName[key] = append(o.byName[key], use)
}

func (o *oldNames) unlist(use *oldNamePublisher, name string) {
	key := clientsName{use.Client, name}
	if o.byName[key] = slices.DeleteFunc(o.byName[key], func(other *oldNamePublisher) bool { return other == use }); len(o.byName[key]) == 0 {
		delete(o.byName, key)
	}
}

func (o *oldNames) remove(use *oldNamePublisher) {
	for _, name := range use.Names {
		o.unlist(use, name)
	}
	if delete(o.byLine[use.Lineage], use.Client); len(o.byLine[use.Lineage]) == 0 {
		delete(o.byLine, use.Lineage)
	}
	if delete(o.byClient[use.Client], use.Lineage); len(o.byClient[use.Client]) == 0 {
		delete(o.byClient, use.Client)
	}
	o.count--
	o.store.DeleteOldName(use.OldName)
}

// note records a message. It ends the client's use of the topic's names that the message did not
// need, if mayMoveOn allows that. It reports whether the client has switched between names.
func (o *oldNames) note(clientID string, r renaming, now time.Time, mayMoveOn func() bool) (switched bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var left []*oldNamePublisher
	if uses := o.byClient[clientID]; uses != nil {
		for _, forward := range r.topic.ForwardsTo() {
			if use := uses[forward.Lineage]; use != nil && !use.OnNewName {
				left = append(left, use)
			}
		}
	}
	usesOtherName := slices.ContainsFunc(r.topic.Names, func(name string) bool {
		return name != r.topic.Used && len(o.byName[clientsName{clientID, name}]) > 0
	})
	if (len(left) > 0 || usesOtherName) && mayMoveOn() {
		for _, use := range left {
			use.OnNewName = true
			o.store.SaveOldName(use.OldName)
		}
		switched = o.giveUp(clientID, r) || len(left) > 0
	}
	for _, line := range r.forwards {
		use := o.byLine[line][clientID]
		if use == nil && o.count >= maxOldNameUses {
			continue
		} else if use == nil {
			use = o.insert(storage.OldName{Lineage: line, Client: clientID, OnNewName: true})
		}
		isNew := len(use.Names) <= maxOldNames && (len(r.topic.Used) <= maxOldNameSize || len(use.Names) == 0) && !slices.Contains(use.Names, r.topic.Used)
		if use.At = now; isNew {
			use.Names = append(use.Names, r.topic.Used)
			o.list(use, r.topic.Used)
		}
		if isNew || use.OnNewName || now.Sub(use.saved) > saveLastSeenEvery {
			switched = switched || use.OnNewName
			use.saved, use.OnNewName = now, false
			o.store.SaveOldName(use.OldName)
		}
	}
	return switched
}

// giveUp ends the client's use of the topic's names that a message did not need, and reports whether there were any.
func (o *oldNames) giveUp(clientID string, r renaming) (gaveUp bool) {
	for _, name := range r.topic.Names {
		for _, use := range slices.Clone(o.byName[clientsName{clientID, name}]) {
			if slices.Contains(r.forwards, use.Lineage) || len(use.Names) > maxOldNames {
				continue
			}
			o.unlist(use, name)
			if use.Names, gaveUp = slices.DeleteFunc(use.Names, func(other string) bool { return other == name }), true; len(use.Names) == 0 {
				o.remove(use)
			} else {
				o.store.SaveOldName(use.OldName)
			}
		}
	}
	return gaveUp
}

// PublishesOldName implements virtualtopic.OldNameUse.
func (o *oldNames) PublishesOldName(forward *virtualtopic.Rule, clientID string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	use := o.byLine[forward.Lineage][clientID]
	return use != nil && !use.OnNewName
}

// publishers visits those of a forward. Clients with an assigned ID are visited as unnamedClient.
func (o *oldNames) publishers(forward *virtualtopic.Rule, visit func(clientID string, at time.Time)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, use := range o.byLine[forward.Lineage] {
		if !isAssigned(id) {
			visit(id, use.At)
		}
	}
}

func (o *oldNames) has(clientID string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byClient[clientID] != nil
}

// forget removes the uses that gone accepts.
func (o *oldNames) forget(gone func(*oldNamePublisher) bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, uses := range o.byLine {
		for _, use := range uses {
			if gone(use) {
				o.remove(use)
			}
		}
	}
}

// endLineage is for a forward that has been removed. An undo may bring it back, so its publishers are
// left to expire, unless they take room that other forwards may need.
func (o *oldNames) endLineage(line uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.count < maxOldNameUses/2 {
		return
	}
	for _, use := range o.byLine[line] {
		o.remove(use)
	}
}

func (o *oldNames) forgetClient(clientID string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, use := range o.byClient[clientID] {
		o.remove(use)
	}
}

// noteNames records the names of a plan that is in use: about once a second, and at once after the
// publisher has switched between names. It comes before the message is sent, so that an answer
// to that message already gets the right name.
func (p *publisher) noteNames(pl *plan) {
	b := p.broker
	now := b.clock.Load()
	if now < pl.noteAt && pl.switches == p.switches || p.isBroker() || b.diskFull() != nil {
		return
	}
	switched := false
	for _, r := range pl.renamings {
		switched = b.oldNames.note(p.who.ID, r, time.Now(), p.maySwitch) || switched
		if isAssigned(p.who.ID) { // its own record ends with its session
			b.oldNames.note(unnamedClient, r, time.Now(), p.maySwitch)
		}
	}
	if switched {
		p.switches++
		b.nameChanged(p.who.ID)
	}
	pl.noteAt, pl.switches = now+int64(time.Second), p.switches
}

func (p *publisher) maySwitch() bool {
	if p.switchRate == nil {
		p.switchRate = rate.NewLimiter(1, maxSwitches)
	}
	return p.switchRate.Allow()
}

// nameChanged has the plans made again that may now give a client another name of a forward.
func (b *Broker) nameChanged(clientID string) {
	b.routeMu.RLock()
	who, subs := b.subscriptions.ClientByID(clientID), b.subscriptions.Of(clientID)
	b.routeMu.RUnlock()
	if subs = slices.DeleteFunc(subs, func(sub message.Subscription) bool { return !topic.HasWildcard(sub.Filter) }); len(subs) == 0 {
		return
	}
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	for _, sub := range subs {
		b.changed(change{client: who, filter: sub.Filter})
	}
}

func (p *publisher) shownID() string {
	if p.unnamed {
		return unnamedClient
	}
	return p.who.ID
}
