package virtualtopic

import (
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/compact"
	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// Subscriptions holds the MQTT filters of every client. The zero value is empty.
type Subscriptions struct {
	count      int
	priorities int                    // how many of them have a priority of their own
	byFilter   topic.Index[*subEntry] // keyed by the widened filter
	byClient   map[string]*clientSubs
	byUser     map[string]map[*clientSubs]struct{}
	// conditions are compiled once, so a fleet with one condition has it tested once for each message.
	conditions map[string]*sharedCondition
	// plain has the options that say no more than QoS and flags. There are few, and a fleet shares them.
	plain map[message.Subscription]*subOptions
	// leftSplits has those whose LeftSplits is not empty.
	leftSplits map[*subEntry]struct{}
}

type sharedCondition struct {
	*condition.Condition
	uses int
}

// clientSubs has the subscriptions of one client.
type clientSubs struct {
	Client
	subs compact.Map[string, subEntry] // by the filter as the client wrote it
	*settingsInUse
}

// settingsInUse sums up the settings of one client's subscriptions.
type settingsInUse struct {
	named      map[string][]*subEntry
	conditions map[string]int // how many subscriptions have each
	children   int            // how many subscriptions have a parent
}

// noSettings is shared by the clients that have had none, and is never changed.
var noSettings settingsInUse

func newClientSubs(c Client) *clientSubs { return &clientSubs{Client: c, settingsInUse: &noSettings} }

// A subEntry is an MQTT subscription in the index, with its client.
type subEntry struct {
	Filter string
	*subOptions
	owner *clientSubs
}

// subOptions are a subscription without its filter, and its compiled condition. They never change.
type subOptions struct {
	message.Subscription
	when *condition.Condition
}

// Subscription is the whole of it.
func (h *subEntry) Subscription() message.Subscription {
	sub := h.subOptions.Subscription
	sub.Filter = h.Filter
	return sub
}

func (h *subEntry) String() string { return h.Subscription().String() }

func (h *subEntry) tests(name string) []Test {
	if h.when == nil {
		return nil
	}
	return []Test{{Condition: h.when, Topic: nameIn(h.owner.Tenant(), name)}}
}

// A Subscriber is a snapshot of some of one client's subscriptions.
type Subscriber struct {
	owner *clientSubs
	subs  []*subEntry
}

// Subscriber picks subs, which c must hold.
func (s *Subscriptions) Subscriber(c Client, subs []message.Subscription) Subscriber {
	sr := Subscriber{owner: newClientSubs(c)}
	if owner := s.byClient[c.ID]; owner != nil {
		sr.owner.settingsInUse = &settingsInUse{named: maps.Clone(owner.named)}
		for _, sub := range subs {
			if entry := owner.subs.Get(sub.String()); entry != nil {
				sr.subs = append(sr.subs, &subEntry{entry.Filter, entry.subOptions, sr.owner})
			}
		}
	}
	return sr
}

// Only is the subscriber with just the subscriptions that keep accepts.
func (sr Subscriber) Only(keep func(message.Subscription) bool) Subscriber {
	sr.subs = slices.DeleteFunc(slices.Clone(sr.subs), func(entry *subEntry) bool { return !keep(entry.Subscription()) })
	return sr
}

// Len is the number of subscriptions.
func (s *Subscriptions) Len() int { return s.count }

// Add gives c a subscription, in place of one with the same filter. All subscriptions
// of a client ID must be added under the same user, and a condition must have been checked.
func (s *Subscriptions) Add(c Client, sub message.Subscription) {
	s.Remove(c.ID, sub)
	owner := s.byClient[c.ID]
	if owner == nil {
		if s.byClient == nil {
			s.byClient, s.byUser = map[string]*clientSubs{}, map[string]map[*clientSubs]struct{}{}
		}
		if s.byUser[c.User] == nil {
			s.byUser[c.User] = map[*clientSubs]struct{}{}
		}
		owner = newClientSubs(c)
		s.byClient[c.ID], s.byUser[c.User][owner] = owner, struct{}{}
	}
	entry := &subEntry{sub.Filter, s.optionsOf(sub), owner}
	if sub.Settings != (message.Settings{}) && owner.settingsInUse == &noSettings {
		owner.settingsInUse = new(settingsInUse)
	}
	if sub.Name != "" {
		if owner.named == nil {
			owner.named = map[string][]*subEntry{}
		}
		owner.named[sub.Name] = append(owner.named[sub.Name], entry)
	}
	if sub.When != "" {
		if owner.conditions == nil {
			owner.conditions = map[string]int{}
		}
		owner.conditions[sub.When]++
	}
	if sub.Priority != 0 {
		s.priorities++
	}
	if sub.Parent != "" {
		owner.children++
	}
	if sub.LeftSplits != "" {
		if s.leftSplits == nil {
			s.leftSplits = map[*subEntry]struct{}{}
		}
		s.leftSplits[entry] = struct{}{}
	}
	owner.subs.Put(sub.String(), entry)
	s.byFilter.Add(widen(sub.Filter), entry)
	s.count++
}

func (s *Subscriptions) optionsOf(sub message.Subscription) *subOptions {
	sub.Filter = ""
	if sub != (message.Subscription{QoS: sub.QoS, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished, RetainHandling: sub.RetainHandling}) {
		return &subOptions{sub, s.useCondition(sub.When)}
	}
	if s.plain == nil {
		s.plain = map[message.Subscription]*subOptions{}
	}
	if s.plain[sub] == nil {
		s.plain[sub] = &subOptions{Subscription: sub}
	}
	return s.plain[sub]
}

func (s *Subscriptions) useCondition(text string) *condition.Condition {
	if text == "" {
		return nil
	}
	if s.conditions[text] == nil {
		if s.conditions == nil {
			s.conditions = map[string]*sharedCondition{}
		}
		compiled, _ := condition.Compile(text) // it has been checked
		s.conditions[text] = &sharedCondition{Condition: compiled}
	}
	s.conditions[text].uses++
	return s.conditions[text].Condition
}

// Remove ends the subscription of a client that has the same filter as sub, if there is one.
func (s *Subscriptions) Remove(clientID string, sub message.Subscription) {
	owner := s.byClient[clientID]
	if owner == nil || owner.subs.Get(sub.String()) == nil {
		return
	}
	entry := owner.subs.Get(sub.String())
	s.byFilter.Remove(widen(sub.Filter), entry)
	if shared := s.conditions[entry.When]; shared != nil {
		if shared.uses--; shared.uses == 0 {
			delete(s.conditions, entry.When)
		}
		if owner.conditions[entry.When]--; owner.conditions[entry.When] == 0 {
			delete(owner.conditions, entry.When)
		}
	}
	if entry.Name != "" {
		// A Subscriber may share the slice.
		if owner.named[entry.Name] = slices.DeleteFunc(slices.Clone(owner.named[entry.Name]), func(o *subEntry) bool { return o == entry }); len(owner.named[entry.Name]) == 0 {
			delete(owner.named, entry.Name)
		}
	}
	if entry.Priority != 0 {
		s.priorities--
	}
	if entry.Parent != "" {
		owner.children--
	}
	delete(s.leftSplits, entry)
	s.count--
	if owner.subs.Delete(sub.String()); owner.subs.Len() == 0 {
		delete(s.byClient, clientID)
		if delete(s.byUser[owner.User], owner); len(s.byUser[owner.User]) == 0 {
			delete(s.byUser, owner.User)
		}
	}
}

// Find returns the subscription of a client that has the same filter as sub, if there is one.
func (s *Subscriptions) Find(clientID string, sub message.Subscription) (message.Subscription, bool) {
	if owner := s.byClient[clientID]; owner != nil && owner.subs.Get(sub.String()) != nil {
		return owner.subs.Get(sub.String()).Subscription(), true
	}
	return message.Subscription{}, false
}

// ClientByID returns the client that has subscriptions under an ID. It is zero if there are none.
func (s *Subscriptions) ClientByID(clientID string) Client {
	if owner := s.byClient[clientID]; owner != nil {
		return owner.Client
	}
	return Client{}
}

// Count is the number of a client's subscriptions.
func (s *Subscriptions) Count(clientID string) int {
	if owner := s.byClient[clientID]; owner != nil {
		return owner.subs.Len()
	}
	return 0
}

// Of lists a client's subscriptions, in no particular order.
func (s *Subscriptions) Of(clientID string) (subs []message.Subscription) {
	s.byClient[clientID].each(func(entry *subEntry) { subs = append(subs, entry.Subscription()) })
	return subs
}

// SubscribersOf lists the subscriptions that could receive something through a subscribe rule.
func (s *Subscriptions) SubscribersOf(rule *Rule) map[Client][]message.Subscription {
	subscribers := map[Client][]message.Subscription{}
	take := func(entry *subEntry) {
		if c := entry.owner.Client; rule.IsFor(c) && overlap(widen(entry.Filter), rule.offeredMask()) {
			subscribers[c] = append(subscribers[c], entry.Subscription())
		}
	}
	if id, ok := rule.OnlyFor(); ok {
		s.byClient[id].each(take)
	} else if rule.clients.user.exact() {
		s.eachOfUser(rule.User, take)
	} else {
		s.overlapping(rule.offeredMask(), take)
	}
	return subscribers
}

// candidates visits the subscriptions that could take an offer, by the narrowest index:
// a whole fleet may hold $me/# while each offer is for one of them.
func (s *Subscriptions) candidates(o offer, visit func(*subEntry)) {
	if id, ok := o.only(clientLevel); ok {
		s.byClient[id].each(visit)
	} else if user, ok := o.only(userLevel); ok {
		s.eachOfUser(user, visit)
	} else if mask, ok := o.nameFor(anyone); ok {
		s.overlapping(mask, visit)
	}
}

// overlapping visits the subscriptions that overlap a mask.
func (s *Subscriptions) overlapping(mask string, visit func(*subEntry)) {
	s.overlappingWhere(mask, func(*subEntry) bool { return true }, visit)
}

// overlappingWhere is overlapping for the filters that pass. pass is shown any one subscription with each.
func (s *Subscriptions) overlappingWhere(mask string, pass func(*subEntry) bool, visit func(*subEntry)) {
	s.byFilter.OverlappingWhere(filterOf(mask), func(entry *subEntry) bool {
		return everyLevel(entry.Filter, mask, levelsOverlap) && pass(entry)
	}, visit)
}

func (s *Subscriptions) eachOfUser(user string, visit func(*subEntry)) {
	for owner := range s.byUser[user] {
		owner.each(visit)
	}
}

func (owner *clientSubs) each(visit func(*subEntry)) {
	if owner != nil {
		for _, entry := range owner.subs.All() {
			visit(entry)
		}
	}
}
