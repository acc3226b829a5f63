package virtualtopic

import (
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// Subscriptions holds the MQTT filters of every client. The zero value is empty.
type Subscriptions struct {
	count    int
	byFilter topic.Index[*subEntry] // keyed by the widened filter
	byClient map[string]*clientSubs
	byUser   map[string]map[*clientSubs]struct{}
	// conditions are compiled once, so a fleet with one condition has it tested once for each message.
	conditions map[string]*sharedCondition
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
	subs       map[string]*subEntry // by the filter as the client wrote it
	named      map[string][]*subEntry
	conditions map[string]int // how many subscriptions have each
	children   int            // how many subscriptions have a parent
}

// A subEntry is an MQTT subscription in the index, with its client and its compiled condition.
type subEntry struct {
	message.Subscription
	owner *clientSubs
	when  *condition.Condition
}

func (h *subEntry) tests(name string) []Test {
	if h.when == nil {
		return nil
	}
	return []Test{{Condition: h.when, Topic: name}}
}

// A Subscriber is a snapshot of some of one client's subscriptions.
type Subscriber struct {
	owner *clientSubs
	subs  []*subEntry
}

// Subscriber picks subs, which c must hold.
func (s *Subscriptions) Subscriber(c Client, subs []message.Subscription) Subscriber {
	l := Subscriber{owner: &clientSubs{Client: c}}
	if h := s.byClient[c.ID]; h != nil {
		l.owner.named = maps.Clone(h.named)
		for _, sub := range subs {
			if held := h.subs[sub.String()]; held != nil {
				l.subs = append(l.subs, &subEntry{held.Subscription, l.owner, held.when})
			}
		}
	}
	return l
}

// Only is the subscriber with just the subscriptions that keep accepts.
func (l Subscriber) Only(keep func(message.Subscription) bool) Subscriber {
	l.subs = slices.DeleteFunc(slices.Clone(l.subs), func(held *subEntry) bool { return !keep(held.Subscription) })
	return l
}

// Len is the number of subscriptions.
func (s *Subscriptions) Len() int { return s.count }

// Add gives c a subscription, in place of one with the same filter. All subscriptions
// of a client ID must be added under the same user, and a condition must have been checked.
func (s *Subscriptions) Add(c Client, sub message.Subscription) {
	s.Remove(c.ID, sub)
	h := s.byClient[c.ID]
	if h == nil {
		if s.byClient == nil {
			s.byClient, s.byUser = map[string]*clientSubs{}, map[string]map[*clientSubs]struct{}{}
		}
		if s.byUser[c.User] == nil {
			s.byUser[c.User] = map[*clientSubs]struct{}{}
		}
		h = &clientSubs{Client: c, subs: map[string]*subEntry{}}
		s.byClient[c.ID], s.byUser[c.User][h] = h, struct{}{}
	}
	held := &subEntry{sub, h, s.useCondition(sub.When)}
	if sub.Name != "" {
		if h.named == nil {
			h.named = map[string][]*subEntry{}
		}
		h.named[sub.Name] = append(h.named[sub.Name], held)
	}
	if sub.When != "" {
		if h.conditions == nil {
			h.conditions = map[string]int{}
		}
		h.conditions[sub.When]++
	}
	if sub.Parent != "" {
		h.children++
	}
	if sub.LeftSplits != "" {
		if s.leftSplits == nil {
			s.leftSplits = map[*subEntry]struct{}{}
		}
		s.leftSplits[held] = struct{}{}
	}
	h.subs[sub.String()] = held
	s.byFilter.Add(widen(sub.Filter), held)
	s.count++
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
	h := s.byClient[clientID]
	if h == nil || h.subs[sub.String()] == nil {
		return
	}
	held := h.subs[sub.String()]
	s.byFilter.Remove(widen(sub.Filter), held)
	if shared := s.conditions[held.When]; shared != nil {
		if shared.uses--; shared.uses == 0 {
			delete(s.conditions, held.When)
		}
		if h.conditions[held.When]--; h.conditions[held.When] == 0 {
			delete(h.conditions, held.When)
		}
	}
	if held.Name != "" {
		// A Subscriber may share the slice.
		if h.named[held.Name] = slices.DeleteFunc(slices.Clone(h.named[held.Name]), func(o *subEntry) bool { return o == held }); len(h.named[held.Name]) == 0 {
			delete(h.named, held.Name)
		}
	}
	if held.Parent != "" {
		h.children--
	}
	delete(s.leftSplits, held)
	s.count--
	if delete(h.subs, sub.String()); len(h.subs) == 0 {
		delete(s.byClient, clientID)
		if delete(s.byUser[h.User], h); len(s.byUser[h.User]) == 0 {
			delete(s.byUser, h.User)
		}
	}
}

// Find returns the subscription of a client that has the same filter as sub, if there is one.
func (s *Subscriptions) Find(clientID string, sub message.Subscription) (message.Subscription, bool) {
	if h := s.byClient[clientID]; h != nil && h.subs[sub.String()] != nil {
		return h.subs[sub.String()].Subscription, true
	}
	return message.Subscription{}, false
}

// ClientByID returns the client that has subscriptions under an ID. It is zero if there are none.
func (s *Subscriptions) ClientByID(clientID string) Client {
	if h := s.byClient[clientID]; h != nil {
		return h.Client
	}
	return Client{}
}

// Count is the number of a client's subscriptions.
func (s *Subscriptions) Count(clientID string) int {
	if h := s.byClient[clientID]; h != nil {
		return len(h.subs)
	}
	return 0
}

// Of lists a client's subscriptions, in no particular order.
func (s *Subscriptions) Of(clientID string) (subs []message.Subscription) {
	s.byClient[clientID].each(func(held *subEntry) { subs = append(subs, held.Subscription) })
	return subs
}

// SubscribersOf lists the subscriptions that could receive something through a subscribe rule.
func (s *Subscriptions) SubscribersOf(rule *Rule) map[Client][]message.Subscription {
	subscribers := map[Client][]message.Subscription{}
	take := func(held *subEntry) {
		if c := held.owner.Client; rule.IsFor(c) && topic.Overlap(widen(held.Filter), rule.offeredFilter()) {
			subscribers[c] = append(subscribers[c], held.Subscription)
		}
	}
	if id, ok := rule.OnlyFor(); ok {
		s.byClient[id].each(take)
	} else if rule.clients.user.exact() {
		s.eachOfUser(rule.User, take)
	} else {
		s.byFilter.Overlapping(rule.offeredFilter(), take)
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
	} else if filter, ok := o.nameFor(anyone); ok {
		s.byFilter.Overlapping(filter, visit)
	}
}

func (s *Subscriptions) eachOfUser(user string, visit func(*subEntry)) {
	for h := range s.byUser[user] {
		h.each(visit)
	}
}

func (h *clientSubs) each(visit func(*subEntry)) {
	if h != nil {
		for _, held := range h.subs {
			visit(held)
		}
	}
}
