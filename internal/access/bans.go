package access

import (
	"net/netip"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A Peer is what bans are checked against. What is not known of it is zero.
type Peer struct {
	Client  string     `json:"client,omitempty"`
	User    string     `json:"user,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
}

// Is reports whether a ban of the target would hold for the peer.
func (p Peer) Is(t storage.BanTarget) bool {
	return p.User != InProcessUser && (t.Client != "" && t.Client == p.Client || t.User != "" && t.User == p.User || t.Address.Contains(p.Address.Unmap().WithZone("")))
}

// Bans are those in the store. The zero value has none. A check costs the same however many there are.
type Bans struct {
	mu       sync.RWMutex
	byTarget map[storage.BanTarget]*storage.Ban
	networks [129]int // how many banned networks have a prefix of each length
}

// Change puts changes in force.
func (b *Bans) Change(changes ...storage.BanChange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byTarget == nil {
		b.byTarget = map[storage.BanTarget]*storage.Ban{}
	}
	for _, c := range changes {
		before := len(b.byTarget)
		if b.byTarget[c.Target] = c.After; c.After == nil {
			delete(b.byTarget, c.Target)
		}
		if network := c.Target.Address; network.IsValid() {
			b.networks[network.Bits()] += len(b.byTarget) - before
		}
	}
}

// Of returns the ban in force of exactly this target, or nil.
func (b *Bans) Of(target storage.BanTarget) *storage.Ban {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byTarget[target].InForce(time.Now())
}

// List has the bans in no particular order: those in force, and those that have run out but are still stored.
func (b *Bans) List() (inForce, runOut []*storage.Ban) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	now := time.Now()
	for _, ban := range b.byTarget {
		if ban.InForce(now) != nil {
			inForce = append(inForce, ban)
		} else {
			runOut = append(runOut, ban)
		}
	}
	return inForce, runOut
}

// Check refuses a peer that is banned.
func (b *Bans) Check(p Peer) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(b.byTarget) == 0 {
		return nil
	}
	targets := []storage.BanTarget{{Client: p.Client}, {User: p.User}}
	for bits, count := range b.networks {
		if address := p.Address.Unmap(); count > 0 && bits <= address.BitLen() {
			targets = append(targets, storage.BanTarget{Address: netip.PrefixFrom(address, bits).Masked()})
		}
	}
	for _, target := range targets {
		if ban := b.byTarget[target].InForce(time.Now()); ban != nil && p.Is(target) {
			return BanRefusal(message.Banned, ban)
		}
	}
	return nil
}

// BanRefusal tells a client of its ban.
func BanRefusal(code message.Code, ban *storage.Ban) *message.Refusal {
	kind, _ := ban.Kind()
	return message.Refuse(code, "this %s is banned%s", kind, BanEnd(ban))
}

// BanEnd is the end of a sentence about a ban. It is empty for one that lasts.
func BanEnd(ban *storage.Ban) string {
	if ban.Until.IsZero() {
		return ""
	}
	return " until " + ban.Until.UTC().Format(time.RFC3339)
}
