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
// subscribing to virtualtopic.Brokers and that broker's ID, and is told there where this one's
// proxies lead.
//
// Between two brokers, a message is never sent towards the one that it came from. In a ring of
// three or more, the broker with the lowest ID is the root. A message follows the proxies until
// it comes to the root from a link, and is then fed back round the ring until the root would be next.

// Identity tells this broker from others.
func (b *Broker) Identity() string { return b.identity }

// linkID is the broker that a filter announces, or empty.
func linkID(sub message.Subscription) string {
	if id, ok := strings.CutPrefix(sub.Filter, virtualtopic.Brokers); ok && sub.Group == "" && !topic.HasWildcard(id) {
		return id
	}
	return ""
}

// ringRoots lists the roots of the rings that lead from a remote's topic back here through a link's
// broker. inPair is set instead if that broker is the remote. routeMu is held.
func (b *Broker) ringRoots(remote, remoteName, linkBroker string) (roots []string, inPair bool) {
	reach := b.reach[remote]
	if slices.Contains(reach.self, linkBroker) {
		return nil, true
	}
	for _, p := range reach.paths {
		if n := len(p.brokers); n > 1 && p.brokers[n-1] == b.identity && p.brokers[n-2] == linkBroker && topic.Overlap(p.filter, remoteName) {
			roots = append(roots, min(reach.self[0], slices.Min(p.brokers)))
		}
	}
	return roots, false
}

// leadsBack reports whether what a client publishes must stay here though a proxy matches its name. routeMu is held.
func (b *Broker) leadsBack(proxy *virtualtopic.Rule, name, clientID string) bool {
	id, isLink := b.links[clientID]
	if !isLink {
		return false
	}
	remoteName, _ := proxy.RemoteName(name)
	roots, inPair := b.ringRoots(proxy.Remote, remoteName, id)
	return inPair || slices.Contains(roots, b.identity)
}

// hasHad reports whether a client is the link of a broker that has had a remote's message already. routeMu is held.
func (b *Broker) hasHad(remote, remoteName, clientID string) bool {
	id, isLink := b.links[clientID]
	if !isLink {
		return false
	}
	roots, inPair := b.ringRoots(remote, remoteName, id)
	// The other brokers take a ring with a draining proxy for a chain that ends here, and stop nothing.
	return inPair || slices.Contains(roots, id) ||
		len(roots) > 0 && slices.ContainsFunc(b.rules.ProxiesTo(remote, remoteName), func(r *virtualtopic.Rule) bool { return r.Draining })
}

func (b *Broker) setReach(remote string, reach onward) {
	b.routeMu.Lock()
	changed := b.reach[remote].String() != reach.String()
	if changed {
		b.reach[remote] = reach
		b.changed(change{everything: true})
	}
	b.routeMu.Unlock()
	if changed {
		b.updatePaths()
	}
}

// updatePaths tells the links if the proxies now lead elsewhere.
func (b *Broker) updatePaths() {
	b.reachMu.Lock()
	b.routeMu.RLock()
	paths, links := b.findPaths(), slices.Collect(maps.Keys(b.links))
	b.routeMu.RUnlock()
	changed := !slices.EqualFunc(b.paths, paths, samePath)
	b.paths = paths
	b.reachMu.Unlock()
	if changed {
		var pub session.Publication
		b.tellReach(links, &pub)
		pub.Out.Flush()
	}
}

// tellReach sends links this broker's ID and its paths. A filter that a link may not read is told as #.
func (b *Broker) tellReach(clientIDs []string, pub *session.Publication) {
	b.reachMu.Lock() // so that the newest paths are sent last
	defer b.reachMu.Unlock()
	acl := b.Policy().ACL()
	for _, clientID := range clientIDs {
		b.routeMu.RLock()
		id, isLink := b.links[clientID]
		if !isLink {
			b.routeMu.RUnlock()
			continue
		}
		link, who := b.residents[clientID].Session, b.subscriptions.ClientByID(clientID)
		b.routeMu.RUnlock()
		paths := widenPaths(b.paths, func(filter string) bool { return acl != nil && !acl.CouldRead(who, filter) })
		pub.Begin(nil, &message.Message{Payload: []byte(onward{[]string{b.identity}, paths}.String())})
		link.Deliver(&message.Envelope{Name: virtualtopic.Brokers + id, Via: message.Via{Lent: true}}, pub)
	}
}
