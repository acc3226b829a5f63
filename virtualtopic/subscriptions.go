package virtualtopic

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// Subscriptions holds the MQTT filters of every client. The zero value is empty.
type Subscriptions struct {
	count    int
	byFilter topic.Index[*holding] // keyed by the widened filter
	byClient map[string]*holder
	byUser   map[string]map[*holder]struct{}
}

type holder struct {
	Client
	holdings map[string]*holding // by the filter as the client wrote it
}

type holding struct {
	message.Subscription
	holder *holder
}

// Len is the number of subscriptions.
func (s *Subscriptions) Len() int { return s.count }

// Add gives c a subscription, in place of one with the same filter. All subscriptions
// of a client ID must be added under the same user.
func (s *Subscriptions) Add(c Client, sub message.Subscription) {
	s.Remove(c.ID, sub)
	h := s.byClient[c.ID]
	if h == nil {
		if s.byClient == nil {
			s.byClient, s.byUser = map[string]*holder{}, map[string]map[*holder]struct{}{}
		}
		if s.byUser[c.User] == nil {
			s.byUser[c.User] = map[*holder]struct{}{}
		}
		h = &holder{Client: c, holdings: map[string]*holding{}}
		s.byClient[c.ID], s.byUser[c.User][h] = h, struct{}{}
	}
	held := &holding{sub, h}
	h.holdings[sub.String()] = held
	s.byFilter.Add(widen(sub.Filter), held)
	s.count++
}

// Remove ends the subscription of a client that has the same filter as sub, if there is one.
func (s *Subscriptions) Remove(clientID string, sub message.Subscription) {
	h := s.byClient[clientID]
	if h == nil || h.holdings[sub.String()] == nil {
		return
	}
	s.byFilter.Remove(widen(sub.Filter), h.holdings[sub.String()])
	s.count--
	if delete(h.holdings, sub.String()); len(h.holdings) == 0 {
		delete(s.byClient, clientID)
		if delete(s.byUser[h.User], h); len(s.byUser[h.User]) == 0 {
			delete(s.byUser, h.User)
		}
	}
}

// Has reports whether a client has a subscription with the same filter as sub.
func (s *Subscriptions) Has(clientID string, sub message.Subscription) bool {
	h := s.byClient[clientID]
	return h != nil && h.holdings[sub.String()] != nil
}

// Holder is the client that holds subscriptions under an ID. It is zero if there are none.
func (s *Subscriptions) Holder(clientID string) Client {
	if h := s.byClient[clientID]; h != nil {
		return h.Client
	}
	return Client{}
}

// Count is the number of a client's subscriptions.
func (s *Subscriptions) Count(clientID string) int {
	if h := s.byClient[clientID]; h != nil {
		return len(h.holdings)
	}
	return 0
}

// Of lists a client's subscriptions, in no particular order.
func (s *Subscriptions) Of(clientID string) (subs []message.Subscription) {
	s.byClient[clientID].each(func(held *holding) { subs = append(subs, held.Subscription) })
	return subs
}

// Takers lists the subscriptions that could receive something through a subscribe rule.
func (s *Subscriptions) Takers(rule *Rule) map[Client][]message.Subscription {
	takers := map[Client][]message.Subscription{}
	take := func(held *holding) {
		if c := held.holder.Client; rule.IsFor(c) && topic.Overlap(widen(held.Filter), rule.offeredFilter()) {
			takers[c] = append(takers[c], held.Subscription)
		}
	}
	if id, ok := rule.OnlyFor(); ok {
		s.byClient[id].each(take)
	} else if rule.clients.user.exact() {
		s.eachOfUser(rule.User, take)
	} else {
		s.byFilter.Overlapping(rule.offeredFilter(), take)
	}
	return takers
}

// candidates visits the subscriptions that could take an offer, by the narrowest index:
// a whole fleet may hold $me/# while each offer is for one of them.
func (s *Subscriptions) candidates(o offer, visit func(*holding)) {
	if id, ok := o.only(clientLevel); ok {
		s.byClient[id].each(visit)
	} else if user, ok := o.only(userLevel); ok {
		s.eachOfUser(user, visit)
	} else if filter, ok := o.nameFor(anyone); ok {
		s.byFilter.Overlapping(filter, visit)
	}
}

func (s *Subscriptions) eachOfUser(user string, visit func(*holding)) {
	for h := range s.byUser[user] {
		h.each(visit)
	}
}

func (h *holder) each(visit func(*holding)) {
	if h != nil {
		for _, held := range h.holdings {
			visit(held)
		}
	}
}
