// Package traffic turns measured flows of messages into a graph small enough to draw.
// It does no I/O and reads no clock.
package traffic

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Kind is what a place is.
type Kind string

// The kinds of place.
const (
	Publisher  Kind = "publisher"
	Name       Kind = "name" // an old name that is in use
	Topic      Kind = "topic"
	Group      Kind = "group" // a split or a shared subscription
	Subscriber Kind = "subscriber"
	Webhook    Kind = "webhook"
	Remote     Kind = "remote"
	Recording  Kind = "recording"
)

func (k Kind) isClient() bool { return k == Publisher || k == Subscriber }

func (k Kind) isTopic() bool { return k == Name || k == Topic }

// A Place is where messages come from, pass or end.
type Place struct {
	Kind  Kind
	Label string
}

// A Hop is messages going from one place to the next.
type Hop struct {
	From, To Place
	// Kind is that of the rule, or else publish, deliver or share.
	Kind, Rule string
	// As is set if a subscriber sees another name than the actual one.
	As   string
	Rate float64
	// Last is nil if no message has been seen, and Health unless To is a receiver. Hops to one receiver share their Health.
	Last   *LastMessage
	Health *Health
}

// A LastMessage is the latest of a flow. If it IsOnly, the flow's rate is a guess.
type LastMessage struct {
	Ago    time.Duration
	IsOnly bool
}

// Activity is the messages that pass a node or an edge, and how the receivers that they lead to are.
type Activity struct {
	Rate float64 `json:"rate"`
	// SilentSeconds is the time since the last message, if one has been seen.
	SilentSeconds *int64 `json:"silent_seconds,omitempty"`
	// Once is set if there has been just one, or one burst, which is too little to tell a rate by.
	Once bool `json:"once,omitempty"`
	healthSum
}

func (a *Activity) addHop(hop Hop) {
	if last := hop.Last; last != nil {
		silent := int64(last.Ago.Seconds())
		if a.Once = last.IsOnly && a.SilentSeconds == nil; a.SilentSeconds == nil || silent < *a.SilentSeconds {
			a.SilentSeconds = &silent
		}
	}
	a.Rate += hop.Rate
	a.add(hop.Health)
}

// A Flow is the hops of one publisher's messages on one name.
type Flow []Hop

// A Query says which flows to draw. Its texts may be empty.
type Query struct {
	Search, Client, Topic string
	// Limit is the most nodes of one kind.
	Limit int
}

// A Graph is what is drawn.
type Graph struct {
	// Seconds is how long the latest measurement took. It is 0 before there is one.
	Seconds float64 `json:"seconds"`
	Nodes   []*Node `json:"nodes"`
	Edges   []*Edge `json:"edges"`
	// LeftOut is how many of the quietest flows were too many to draw.
	LeftOut int `json:"left_out,omitempty"`
}

// A Node is one place, or Count of them that are alike. Client or Topic is the query that singles it out.
type Node struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	Label  string `json:"label"`
	Count  int    `json:"count"`
	Client string `json:"client,omitempty"`
	Topic  string `json:"topic,omitempty"`
	// Matching is how many topics with traffic Topic matches, if some of those are not in the node.
	Matching int `json:"matching,omitempty"`
	Activity
}

// An Edge is the hops of one kind between two nodes. Rule is the busiest of its Rules.
type Edge struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Kind  string `json:"kind"`
	Rule  string `json:"rule,omitempty"`
	Rules int    `json:"rules,omitempty"`
	As    string `json:"as,omitempty"`
	Activity

	byRule map[string]float64
}

// Draw filters and groups flows. Each of inside is the ID of a node in the graph that those before it give,
// and narrows the graph to what passes that node, which is taken apart.
func Draw(flows []Flow, q Query, inside ...string) Graph {
	kept := make([]Flow, len(flows))
	for i, flow := range flows {
		kept[i] = q.keep(flow)
	}
	hops := slices.Concat(kept...)
	nodes := group(hops, q, nil)
	for _, id := range inside {
		isInside := func(p Place) bool { return nodes[p].ID == id }
		var opened *Node
		for _, node := range nodes {
			if node.ID == id {
				opened = node
			}
		}
		if opened == nil { // there are now few enough to need no such node
			continue
		}
		for i, flow := range kept {
			kept[i] = flow.through(isInside)
		}
		hops = slices.Concat(kept...)
		nodes = group(hops, q, opened)
	}

	type edgeKey struct {
		from, to *Node
		kind     string
	}
	edges, fed := map[edgeKey]*Edge{}, map[*Node]bool{}
	for _, hop := range hops {
		from, to := nodes[hop.From], nodes[hop.To]
		key := edgeKey{from, to, hop.Kind}
		if edges[key] == nil {
			edges[key] = &Edge{From: from.ID, To: to.ID, Kind: hop.Kind, byRule: map[string]float64{}}
		}
		edge := edges[key]
		edge.addHop(hop)
		to.addHop(hop)
		if edge.As, fed[to] = max(edge.As, hop.As), true; hop.Rule != "" {
			edge.byRule[hop.Rule] += hop.Rate
		}
	}
	all := maps.Clone(fed)
	for _, hop := range hops {
		if from := nodes[hop.From]; !fed[from] {
			hop.Health, all[from] = nil, true
			from.addHop(hop)
		}
	}

	graph := Graph{Nodes: slices.AppendSeq([]*Node{}, maps.Keys(all)), Edges: slices.AppendSeq([]*Edge{}, maps.Values(edges))}
	countMatching(graph.Nodes, flows)
	for _, node := range graph.Nodes {
		node.Rate = round(node.Rate)
	}
	for _, edge := range graph.Edges {
		if edge.Rate, edge.Rules = round(edge.Rate), len(edge.byRule); edge.Rules > 0 {
			edge.Rule = slices.MinFunc(slices.Collect(maps.Keys(edge.byRule)), func(a, b string) int {
				return cmp.Or(cmp.Compare(edge.byRule[b], edge.byRule[a]), cmp.Compare(a, b))
			})
		}
	}
	slices.SortFunc(graph.Nodes, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(graph.Edges, func(a, b *Edge) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Kind, b.Kind))
	})
	return graph
}

// countMatching sets the Matching of the nodes that stand for several topics.
func countMatching(nodes []*Node, flows []Flow) {
	var stacks topic.Tree[*Node]
	for _, node := range nodes {
		if node.Kind == Topic && node.Count > 1 && node.Topic != "" {
			stacks.Put(node.Topic, node)
		}
	}
	counted := map[string]bool{}
	for _, flow := range flows {
		for _, hop := range flow {
			if name := hop.To.Label; hop.To.Kind == Topic && !counted[name] && !topic.HasWildcard(name) {
				counted[name] = true
				stacks.Overlapping(name, func(node *Node) { node.Matching++ })
			}
		}
	}
	for _, node := range nodes {
		if node.Matching <= node.Count {
			node.Matching = 0
		}
	}
}

func round(rate float64) float64 { return math.Round(rate*10_000) / 10_000 }

func (q Query) keep(flow Flow) Flow {
	if q.Topic != "" {
		flow = flow.through(func(p Place) bool { return p.Kind.isTopic() && topic.Overlap(q.Topic, p.Label) })
	}
	if matches := virtualtopic.Glob(q.Client); q.Client != "" {
		flow = flow.through(func(p Place) bool { return p.Kind.isClient() && matches(p.Label) })
	}
	if finds := search.For(q.Search).Finds; q.Search != "" {
		// A client is also known by its dummy topic. All of those begin alike, so only a search that has that beginning looks at them.
		byDummy := strings.Contains(strings.ToLower(q.Search), "vt/")
		flow = flow.through(func(p Place) bool {
			return finds(p.Label) || byDummy && p.Kind.isClient() && finds(virtualtopic.DummyTopic(p.Label))
		})
	}
	return flow
}

// through is the hops that lead to or from a place that matches. A flow lists a hop before those that follow it.
func (f Flow) through(matches func(Place) bool) (kept Flow) {
	if !slices.ContainsFunc(f, func(hop Hop) bool { return matches(hop.From) || matches(hop.To) }) {
		return nil
	}
	after, before, keep := map[Place]bool{}, map[Place]bool{}, make([]bool, len(f))
	for i, hop := range f {
		if keep[i] = after[hop.From] || matches(hop.From); keep[i] {
			after[hop.To] = true
		}
	}
	for i, hop := range slices.Backward(f) {
		if before[hop.To] || matches(hop.To) {
			before[hop.From], keep[i] = true, true
		}
	}
	for i, hop := range f {
		if keep[i] {
			kept = append(kept, hop)
		}
	}
	return kept
}
