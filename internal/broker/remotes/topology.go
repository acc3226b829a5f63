// Package remotes knows the other brokers that this one is joined to by proxies and bridges, and keeps
// them from sending a message round for ever.
//
// A link is a client that another vtmq has made for those rules. It says whose it is by subscribing to
// virtualtopic.Brokers and that broker's ID, and is told there where this broker's proxies lead.
//
// Between two brokers, a message is never sent towards the one that it came from. In a ring of
// three or more, the broker with the lowest ID is the root. A message follows the proxies until
// it comes to the root from a link, and is then fed back round the ring until the root would be next.
package remotes

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Topology is the links that are connected here, and where each remote leads. Like the rule
// table it has no lock and does no I/O; the router keeps it.
type Topology struct {
	self    string
	links   map[string]string       // the ID of each link's broker, by client ID
	remotes map[string]Announcement // by the name of the remote
	peers   map[string]peer         // likewise
}

// NewTopology is for the broker with an ID.
func NewTopology(self string) *Topology {
	return &Topology{self: self, links: map[string]string{}, remotes: map[string]Announcement{}, peers: map[string]peer{}}
}

// LinkID is the broker that a subscription announces, or empty.
func LinkID(sub message.Subscription) string {
	if id, ok := strings.CutPrefix(sub.Filter, virtualtopic.Brokers); ok && sub.Group == "" && !topic.HasWildcard(id) {
		return id
	}
	return ""
}

// Subscribed makes a client a link, if its subscription announces a broker.
func (t *Topology) Subscribed(clientID string, sub message.Subscription) {
	if id := LinkID(sub); id != "" {
		t.links[clientID] = id
	}
}

// Unsubscribed undoes Subscribed.
func (t *Topology) Unsubscribed(clientID string, sub message.Subscription) {
	if LinkID(sub) != "" {
		delete(t.links, clientID)
	}
}

// Links has the ID of each link's broker, by client ID. The caller must not change it.
func (t *Topology) Links() map[string]string { return t.links }

// SetRemote takes what a remote has announced, and reports whether that is news.
func (t *Topology) SetRemote(remote string, a Announcement) (changed bool) {
	changed = t.remotes[remote].String() != a.String()
	t.remotes[remote] = a
	return changed
}

// LoopsBack reports whether what a client publishes must stay here, though a proxy matches its name.
func (t *Topology) LoopsBack(proxy *virtualtopic.Rule, name, clientID string) bool {
	id, isLink := t.links[clientID]
	if !isLink {
		return false
	}
	remoteName, _ := proxy.RemoteName(name)
	roots, inPair := t.ringRoots(proxy.Remote, remoteName, id)
	return inPair || slices.Contains(roots, t.self)
}

// HasHad reports whether a client is the link of a broker that has had a remote's message already.
func (t *Topology) HasHad(rules *virtualtopic.Table, remote, remoteName, clientID string) bool {
	id, isLink := t.links[clientID]
	if !isLink {
		return false
	}
	roots, inPair := t.ringRoots(remote, remoteName, id)
	// The other brokers take a ring with a draining proxy for a chain that ends here, and stop nothing.
	return inPair || slices.Contains(roots, id) ||
		len(roots) > 0 && slices.ContainsFunc(rules.ProxiesTo(remote, remoteName), func(r *virtualtopic.Rule) bool {
			_, covered := r.LocalName(remoteName)
			return covered && r.Draining
		})
}

// ringRoots lists the roots of the rings that lead from a remote's topic back here through a link's
// broker. inPair is set instead if that broker is the remote.
func (t *Topology) ringRoots(remote, remoteName, linkBroker string) (roots []string, inPair bool) {
	announced := t.remotes[remote]
	if slices.Contains(announced.self, linkBroker) {
		return nil, true
	}
	for _, p := range announced.paths {
		if n := len(p.brokers); n > 1 && p.brokers[n-1] == t.self && p.brokers[n-2] == linkBroker && topic.Overlap(p.filter, remoteName) {
			roots = append(roots, min(announced.self[0], slices.Min(p.brokers)))
		}
	}
	return roots, false
}

// Announcement says where this broker's proxies lead.
func (t *Topology) Announcement(rules *virtualtopic.Table) Announcement {
	a := NewAnnouncement(t.self)
	proxies := slices.DeleteFunc(rules.OutboundRules(), func(r *virtualtopic.Rule) bool { return r.Kind != virtualtopic.Proxy || r.Draining })
	if len(proxies) == 0 || len(t.remotes) == 0 {
		return a
	}
	redirects := slices.DeleteFunc(rules.Unsorted(), func(r *virtualtopic.Rule) bool {
		return r.Owner.IsClient() || r.Kind != virtualtopic.Copy && r.Kind != virtualtopic.Bind && r.Kind != virtualtopic.Subscribe
	})
	for _, proxy := range proxies {
		a.paths = append(a.paths, t.pathsThrough(rules, proxy, redirects)...)
	}
	return a.Hiding(func(filter string) bool { return len(a.paths) > maxPaths || len(filter) > maxFilterSize })
}

// pathsThrough lists the paths that begin with a proxy, under this broker's names.
func (t *Topology) pathsThrough(rules *virtualtopic.Table, proxy *virtualtopic.Rule, redirects []*virtualtopic.Rule) (paths []path) {
	remote := t.remotes[proxy.Remote]
	if len(remote.self) == 0 {
		return nil
	}
	// A copy, bind or subscribe rule can lead any topic to this proxy, or from it, and a loop must never be missed.
	fromAnywhere := slices.ContainsFunc(rules.AllNames(proxy.Filter()), func(name string) bool {
		return slices.ContainsFunc(redirects, func(r *virtualtopic.Rule) bool { return r.Mentions(name) })
	})
	for _, further := range append([]path{{filter: proxy.RemoteFilter()}}, remote.paths...) {
		brokers := append([]string{remote.self[0]}, further.brokers...)
		filter, ok := proxy.LocalName(further.filter)
		if !ok || slices.Contains(brokers, t.self) {
			continue
		}
		for _, name := range rules.AllNames(filter) {
			paths = append(paths, path{name, brokers})
		}
		if fromAnywhere {
			paths = append(paths, path{topic.Rest, brokers})
		}
	}
	return paths
}
