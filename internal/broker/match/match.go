// Package match remembers each client's last $match message, and finds the clients whose last
// message means the same as a new one. What it keeps is bounded in time and in number.
package match

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// memory is how long a client's last message counts.
	memory = 10 * time.Minute
	// maxPeers is how many clients' last messages are kept for each tenant. Past it the oldest goes.
	maxPeers = 10_000
	// maxMatches is how many clients one message goes to, the closest first.
	maxMatches = 256
	// maxKeptSize is the largest last message that is sent to a client which matches it later.
	maxKeptSize = 4 << 10
)

// A Peer is a client with its last message.
type Peer struct {
	virtualtopic.Client
	// Body is nil if the message is too large to keep.
	Body *storage.Body

	at     time.Time
	sentTo []string // the IDs of the clients that have had the message
}

// Peers is safe for concurrent use.
type Peers struct {
	mu       sync.Mutex
	byTenant map[string]*tenantPeers
}

// tenantPeers are the clients of one tenant, or of none. They match only each other.
type tenantPeers struct {
	words  *semantic.Peers
	byID   map[string]*list.Element
	oldest list.List // of *Peer
}

// New returns a Peers that remembers nothing yet.
func New() *Peers { return &Peers{byTenant: map[string]*tenantPeers{}} }

// Record makes m, whose words are text, a client's last message. It returns the other clients whose last message means the same.
func (p *Peers) Record(who virtualtopic.Client, m *message.Message, text semantic.Text, now time.Time) (self *Peer, others []*Peer) {
	self = &Peer{Client: who, at: now}
	if m.Size() <= maxKeptSize {
		self.Body = storage.NewBody(m)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byTenant[who.Tenant()] == nil {
		p.byTenant[who.Tenant()] = &tenantPeers{words: semantic.NewPeers(), byID: map[string]*list.Element{}}
	}
	return self, p.byTenant[who.Tenant()].record(self, text)
}

func (p *tenantPeers) record(self *Peer, text semantic.Text) (others []*Peer) {
	who, now := self.Client, self.at
	if old := p.byID[who.ID]; old != nil {
		p.forget(old)
	}
	for e := p.oldest.Front(); e != nil && (len(p.byID) >= maxPeers || now.Sub(e.Value.(*Peer).at) > memory); e = p.oldest.Front() {
		p.forget(e)
	}
	others = p.like(who.ID, text, now)
	p.byID[who.ID] = p.oldest.PushBack(self)
	p.words.Put(who.ID, text)
	return others
}

// Exchange follows Record. It notes which of the others get self's message, and returns those
// whose own message self has not had. Only a client that is reachable, by its ID, gets one.
func (p *Peers) Exchange(self *Peer, others []*Peer, reachable map[string]bool) (unseen []*Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range others {
		if reachable[other.ID] {
			self.sentTo = append(self.sentTo, other.ID)
		}
		if reachable[self.ID] && other.Body != nil && !other.Body.Expired() && len(other.sentTo) < 2*maxMatches && !slices.Contains(other.sentTo, self.ID) {
			other.sentTo, unseen = append(other.sentTo, self.ID), append(unseen, other)
		}
	}
	return unseen
}

// Like returns the others that Record would, and records nothing.
func (p *Peers) Like(clientID string, text semantic.Text, now time.Time) []*Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if own := p.byTenant[topic.TenantOf(clientID)]; own != nil {
		return own.like(clientID, text, now)
	}
	return nil
}

func (p *tenantPeers) like(clientID string, text semantic.Text, now time.Time) (others []*Peer) {
	for _, id := range p.words.Like(text, maxMatches) {
		if other := p.byID[id].Value.(*Peer); id != clientID && now.Sub(other.at) <= memory {
			others = append(others, other)
		}
	}
	return others
}

func (p *tenantPeers) forget(e *list.Element) {
	id := p.oldest.Remove(e).(*Peer).ID
	delete(p.byID, id)
	p.words.Remove(id)
}

// Clients lists who the peers are.
func Clients(peers ...*Peer) (clients []virtualtopic.Client) {
	for _, peer := range peers {
		clients = append(clients, peer.Client)
	}
	return clients
}
