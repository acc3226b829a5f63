package broker

import (
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// OldNameMemory is how long a publisher counts as using an old name, unless it moves to the new one.
	// It outlasts the sleep of a device that reports daily.
	OldNameMemory = 48 * time.Hour
	// maxOldNameUses bounds the pairs of forward and publisher. maxOldNames is how many names of
	// one pair are told apart; past it, only time ends the use.
	maxOldNameUses = 250_000
	maxOldNames    = 256
	maxOldNameSize = 512
	// unnamedClient stands for all the clients whose ID the broker assigned.
	unnamedClient = "(no client ID)"
)

// oldNames records who publishes through which forward.
type oldNames struct {
	store storage.History

	mu       sync.Mutex
	byLine   map[uint64]map[string]*oldNameUse
	byClient map[string]map[uint64]*oldNameUse
	byName   map[clientsName][]*oldNameUse // a gateway can publish through very many forwards
	count    int
}

type clientsName struct{ client, name string }

type oldNameUse struct {
	storage.OldName
	saved time.Time
}

// A renaming is a topic with several names that a plan's publisher reaches without a copy.
type renaming struct {
	topic    virtualtopic.Topic
	forwards []uint64 // the lines of those that its messages pass
}

func (o *oldNames) insert(record storage.OldName) *oldNameUse {
	use := &oldNameUse{record, record.At}
	if o.byLine == nil {
		o.byLine, o.byClient = map[uint64]map[string]*oldNameUse{}, map[string]map[uint64]*oldNameUse{}
		o.byName = map[clientsName][]*oldNameUse{}
	}
	if o.byLine[use.Line] == nil {
		o.byLine[use.Line] = map[string]*oldNameUse{}
	}
	if o.byClient[use.Client] == nil {
		o.byClient[use.Client] = map[uint64]*oldNameUse{}
	}
	o.byLine[use.Line][use.Client], o.byClient[use.Client][use.Line] = use, use
	for _, name := range use.Names {
		o.list(use, name)
	}
	o.count++
	return use
}

func (o *oldNames) list(use *oldNameUse, name string) {
	key := clientsName{use.Client, name}
	o.byName[key] = append(o.byName[key], use)
}

func (o *oldNames) unlist(use *oldNameUse, name string) {
	key := clientsName{use.Client, name}
	if o.byName[key] = slices.DeleteFunc(o.byName[key], func(other *oldNameUse) bool { return other == use }); len(o.byName[key]) == 0 {
		delete(o.byName, key)
	}
}

func (o *oldNames) remove(use *oldNameUse) {
	for _, name := range use.Names {
		o.unlist(use, name)
	}
	if delete(o.byLine[use.Line], use.Client); len(o.byLine[use.Line]) == 0 {
		delete(o.byLine, use.Line)
	}
	if delete(o.byClient[use.Client], use.Line); len(o.byClient[use.Client]) == 0 {
		delete(o.byClient, use.Client)
	}
	o.count--
	o.store.DeleteOldName(use.OldName)
}

// note records a message. It ends the client's use of the topic's names that the message did
// not need, and reports whether there were any.
func (o *oldNames) note(clientID string, r renaming, now time.Time) (gaveUp bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, name := range r.topic.Names {
		for _, use := range slices.Clone(o.byName[clientsName{clientID, name}]) {
			if slices.Contains(r.forwards, use.Line) || len(use.Names) > maxOldNames {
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
	for _, line := range r.forwards {
		use := o.byLine[line][clientID]
		if use == nil && o.count >= maxOldNameUses {
			continue
		} else if use == nil {
			use = o.insert(storage.OldName{Line: line, Client: clientID})
		}
		isNew := len(use.Names) <= maxOldNames && (len(r.topic.Used) <= maxOldNameSize || len(use.Names) == 0) && !slices.Contains(use.Names, r.topic.Used)
		if use.At = now; isNew {
			use.Names = append(use.Names, r.topic.Used)
			o.list(use, r.topic.Used)
		}
		if isNew || now.Sub(use.saved) > time.Hour {
			use.saved = now
			o.store.SaveOldName(use.OldName)
		}
	}
	return gaveUp
}

func (o *oldNames) expire(now time.Time) {
	o.forget(func(use *oldNameUse) bool { return now.Sub(use.At) > OldNameMemory })
}

func (o *oldNames) has(clientID string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byClient[clientID] != nil
}

// forget removes the uses that gone accepts.
func (o *oldNames) forget(gone func(*oldNameUse) bool) {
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

func (o *oldNames) forgetLine(line uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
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

// noteNames records the names of a plan that is in use, about once a second. A publisher that
// goes back to an old name is recorded at once, so that a migration never seems finished too soon.
func (p *publisher) noteNames(pl *plan) {
	now := p.broker.clock.Load()
	goesBack := pl.namesGivenUp != p.namesGivenUp && slices.ContainsFunc(pl.renamings, func(r renaming) bool { return len(r.forwards) > 0 })
	if now < pl.noteAt && !goesBack || p.isBroker() || p.broker.diskFull() != nil {
		return
	}
	for _, r := range pl.renamings {
		if p.broker.oldNames.note(p.shownID(), r, time.Now()) {
			p.namesGivenUp++
		}
	}
	pl.noteAt, pl.namesGivenUp = now+int64(time.Second), p.namesGivenUp
}

func (p *publisher) shownID() string {
	if p.unnamed {
		return unnamedClient
	}
	return p.who.ID
}

// OldNameClients lists who still uses a forward's old name, in no particular order, and when it was last published to.
func (b *Broker) OldNameClients(forward *virtualtopic.Rule) (clientIDs []string, published time.Time) {
	b.routeMu.RLock()
	clientIDs = b.rules.OldNameSubscribers(&b.subscriptions, forward)
	b.routeMu.RUnlock()
	b.oldNames.mu.Lock()
	for id, use := range b.oldNames.byLine[forward.Line] {
		if clientIDs = append(clientIDs, id); use.At.After(published) {
			published = use.At
		}
	}
	b.oldNames.mu.Unlock()
	listed := make(map[string]bool, len(clientIDs))
	return slices.DeleteFunc(clientIDs, func(id string) (again bool) {
		again, listed[id] = listed[id], true
		return again
	}), published
}
