package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file keeps brokers that proxy to each other from sending messages round.
//
// A link is a client that another broker has made for its proxies. It says whose it is by
// subscribing to virtualtopic.Brokers and that broker's ID, and is told there which brokers
// this one leads to. A message is never sent towards the broker that it came from.

// maxReach is how many brokers one remote can lead to.
const maxReach = 256

// Identity tells this broker from others.
func (b *Broker) Identity() string { return b.identity }

// linkID is the broker that a filter announces, or empty.
func linkID(sub message.Subscription) string {
	if id, ok := strings.CutPrefix(sub.Filter, virtualtopic.Brokers); ok && sub.Group == "" && !topic.HasWildcard(id) {
		return id
	}
	return ""
}

// leadsBack reports whether a client is the link of a broker that a remote leads to. routeMu is held.
func (b *Broker) leadsBack(remote, clientID string) bool {
	id, isLink := b.links[clientID]
	return isLink && slices.Contains(b.reach[remote], id)
}

func (b *Broker) setReach(remote string, brokerIDs []string) {
	brokerIDs = slices.Sorted(slices.Values(brokerIDs[:min(len(brokerIDs), maxReach)]))
	b.routeMu.Lock()
	changed := !slices.Equal(b.reach[remote], brokerIDs)
	if changed {
		b.reach[remote] = brokerIDs
		b.changed(change{everything: true})
	}
	links := slices.Collect(maps.Keys(b.links))
	b.routeMu.Unlock()
	if changed {
		var pub session.Publication
		b.tellReach(links, &pub)
		pub.Out.Flush()
	}
}

// tellReach sends links the IDs of this broker and of all that its remotes lead to.
func (b *Broker) tellReach(clientIDs []string, pub *session.Publication) {
	b.reachMu.Lock() // so that the newest list is sent last
	defer b.reachMu.Unlock()
	b.routeMu.RLock()
	ids := append(slices.Concat(slices.Collect(maps.Values(b.reach))...), b.identity)
	var targets []target
	for _, clientID := range clientIDs {
		if id, isLink := b.links[clientID]; isLink {
			targets = append(targets, target{session: b.residents[clientID].Session, Envelope: message.Envelope{Name: virtualtopic.Brokers + id, Via: message.Via{Lent: true}}})
		}
	}
	b.routeMu.RUnlock()

	slices.Sort(ids)
	pub.Begin(nil, &message.Message{Payload: []byte(strings.Join(slices.Compact(ids), " "))})
	for _, t := range targets {
		t.session.Deliver(&t.Envelope, pub)
	}
}
