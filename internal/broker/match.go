package broker

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// matchMemory is how long a client's last $match message counts.
	matchMemory = 10 * time.Minute
	// maxPeers is how many clients' last messages are kept. Past it the oldest goes.
	maxPeers = 10_000
	// maxMatches is how many clients one message goes to, the closest first.
	maxMatches = 256
	// maxKeptMatch is the largest last message that a client which matches later is sent.
	maxKeptMatch = 4 << 10
)

// matches holds each client's last $match message.
type matches struct {
	mu     sync.Mutex
	words  *semantic.Peers
	byID   map[string]*list.Element
	oldest list.List // of *peer
}

type peer struct {
	virtualtopic.Client
	at     time.Time
	body   *storage.Body // nil if it is too large to keep
	sentTo []string      // the IDs of the clients that have had it
}

// meet records a client's message. It returns the clients whose last message means the
// same, and those of them whose message this client has not had. A client has had a message
// only if it was reachable then.
func (m *matches) meet(me *peer, text semantic.Text, reachable func(virtualtopic.Client) bool) (others []virtualtopic.Client, unseen []*peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.words == nil {
		m.words, m.byID = semantic.NewPeers(), map[string]*list.Element{}
	}
	if old := m.byID[me.ID]; old != nil {
		m.forget(old)
	}
	for e := m.oldest.Front(); e != nil && (len(m.byID) >= maxPeers || me.at.Sub(e.Value.(*peer).at) > matchMemory); e = m.oldest.Front() {
		m.forget(e)
	}
	listens := reachable(me.Client)
	for _, id := range m.words.Like(text, maxMatches) {
		other := m.byID[id].Value.(*peer)
		if others = append(others, other.Client); reachable(other.Client) {
			me.sentTo = append(me.sentTo, id)
		}
		if listens && other.body != nil && !other.body.Expired() && len(other.sentTo) < 2*maxMatches && !slices.Contains(other.sentTo, me.ID) {
			other.sentTo, unseen = append(other.sentTo, me.ID), append(unseen, other)
		}
	}
	m.byID[me.ID] = m.oldest.PushBack(me)
	m.words.Put(me.ID, text)
	return others, unseen
}

// like is the others of meet, and records nothing.
func (m *matches) like(clientID string, text semantic.Text) (others []virtualtopic.Client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.words == nil {
		return nil
	}
	for _, id := range m.words.Like(text, maxMatches) {
		if other := m.byID[id].Value.(*peer); id != clientID && time.Since(other.at) <= matchMemory {
			others = append(others, other.Client)
		}
	}
	return others
}

func (m *matches) forget(e *list.Element) {
	id := m.oldest.Remove(e).(*peer).ID
	delete(m.byID, id)
	m.words.Remove(id)
}

// match makes the plan for one $match message, and sends the publisher what its new matches last said.
func (p *publisher) match(m *message.Message) *plan {
	b := p.broker
	m.Retain = false
	me := &peer{Client: p.who, at: time.Now()}
	if m.Size() <= maxKeptMatch {
		me.body = storage.NewBody(m)
	}
	text := b.catalogue.Read("", m.Payload)

	b.routeMu.RLock()
	others, unseen := b.matches.meet(me, text, func(who virtualtopic.Client) bool {
		return slices.ContainsFunc(b.matchDeliveries(who), func(d virtualtopic.Delivery) bool { return b.residents[who.ID].Online() || min(d.QoS, m.QoS) > 0 })
	})
	pl, self := b.planMatched(others), b.planMatched([]virtualtopic.Client{p.who}).own
	b.routeMu.RUnlock()

	if b.store.Full() == nil {
		for _, other := range unseen {
			p.publication.Begin(nil, &other.body.Message)
			p.subject.Begin(&other.body.Message, other.ID, other.User)
			self.deliver(p)
		}
		p.subject.Begin(m, p.who.ID, p.who.User)
	}
	return pl
}

// matchDeliveries says how a client listens to $match. routeMu is held.
func (b *Broker) matchDeliveries(who virtualtopic.Client) []virtualtopic.Delivery {
	if b.subscriptions.ClientByID(who.ID) != who {
		return nil
	}
	return b.rules.Topic(virtualtopic.Match, virtualtopic.Match).Deliveries(b.subscriptions.Subscriber(who, b.subscriptions.Of(who.ID)))
}

// planMatched plans a $match message for some clients. routeMu is held.
func (b *Broker) planMatched(clients []virtualtopic.Client) *plan {
	pl := &plan{name: virtualtopic.Match, way: matched}
	for _, who := range clients {
		for _, d := range b.matchDeliveries(who) {
			b.addDelivery(&pl.own, virtualtopic.Match, d)
		}
	}
	return pl
}
