package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxPath is the most brokers that a path can have.
	maxPath = 256
	// With more paths than maxPaths, each is told as if it were for every topic.
	maxPaths = 1024
	// maxOnwardFilter keeps what a link is told within a small packet. A longer filter is told as #.
	maxOnwardFilter = 256
)

// An onward is what a broker tells its links: who it is, and where its proxies lead.
//
// As text, its first line is the broker's ID. Each other line is a path: its IDs with
// spaces between them, a tab, and its filter.
type onward struct {
	self  []string
	paths []path
}

// A path lists the brokers through which proxies may carry the topics under a filter, nearest first.
type path struct {
	filter  string
	brokers []string
}

func (p path) String() string { return strings.Join(p.brokers, " ") + "\t" + p.filter }

func (o onward) String() string {
	lines := []string{strings.Join(o.self, " ")}
	for _, p := range o.paths {
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n")
}

// parseOnward leaves out what is malformed, or past the limits.
func parseOnward(text string) (o onward) {
	first, rest, _ := strings.Cut(text, "\n")
	if self := strings.Fields(first); len(self) > 0 && len(self) <= maxPath {
		o.self = self
	} else {
		return onward{}
	}
	for line := range strings.SplitSeq(rest, "\n") {
		ids, filter, _ := strings.Cut(line, "\t")
		if brokers := strings.Fields(ids); len(brokers) > 0 && len(brokers) < maxPath && len(o.paths) < maxPaths && topic.CheckFilter(filter) == nil {
			o.paths = append(o.paths, path{filter, brokers})
		}
	}
	return o
}

// pathsThrough lists the paths that begin with a proxy, under this broker's names. routeMu is held.
func (b *Broker) pathsThrough(proxy *virtualtopic.Rule, movers []*virtualtopic.Rule) (paths []path) {
	remote := b.reach[proxy.Remote]
	if len(remote.self) == 0 {
		return nil
	}
	// Such a rule can lead any topic to this proxy, or from it, and a loop must never be missed.
	fromAnywhere := slices.ContainsFunc(b.rules.AllNames(proxy.Filter()), func(name string) bool {
		return slices.ContainsFunc(movers, func(r *virtualtopic.Rule) bool { return r.Mentions(name) })
	})
	for _, further := range append([]path{{filter: proxy.RemoteFilter()}}, remote.paths...) {
		brokers := append([]string{remote.self[0]}, further.brokers...)
		filter, ok := proxy.LocalName(further.filter)
		if !ok || slices.Contains(brokers, b.identity) {
			continue
		}
		for _, name := range b.rules.AllNames(filter) {
			paths = append(paths, path{name, brokers})
		}
		if fromAnywhere {
			paths = append(paths, path{topic.Rest, brokers})
		}
	}
	return paths
}

// findPaths lists where this broker's proxies lead. routeMu is held.
func (b *Broker) findPaths() (paths []path) {
	proxies := slices.DeleteFunc(b.rules.OutboundRules(), func(r *virtualtopic.Rule) bool { return r.Kind != virtualtopic.Proxy || r.Draining })
	if len(proxies) == 0 || len(b.reach) == 0 {
		return nil
	}
	movers := slices.DeleteFunc(b.rules.Unsorted(), func(r *virtualtopic.Rule) bool {
		return r.Owner.IsClient() || r.Kind != virtualtopic.Copy && r.Kind != virtualtopic.Bind && r.Kind != virtualtopic.Subscribe
	})
	for _, proxy := range proxies {
		paths = append(paths, b.pathsThrough(proxy, movers)...)
	}
	return widenPaths(paths, func(filter string) bool { return len(paths) > maxPaths || len(filter) > maxOnwardFilter })
}

// widenPaths returns paths in order and each once, with # in place of the filters that must not be told.
func widenPaths(paths []path, hidden func(filter string) bool) []path {
	paths = slices.Clone(paths)
	for i, p := range paths {
		if hidden(p.filter) {
			paths[i].filter = topic.Rest
		}
	}
	slices.SortFunc(paths, comparePaths)
	return slices.CompactFunc(paths, samePath)
}

func comparePaths(a, b path) int {
	return cmp.Or(slices.Compare(a.brokers, b.brokers), strings.Compare(a.filter, b.filter))
}

func samePath(a, b path) bool { return comparePaths(a, b) == 0 }
