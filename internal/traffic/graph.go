// Package traffic turns measured flows of messages into a graph small enough to draw.
// It does no I/O and reads no clock.
package traffic

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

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
	ID     string  `json:"id"`
	Kind   Kind    `json:"kind"`
	Label  string  `json:"label"`
	Count  int     `json:"count"`
	Client string  `json:"client,omitempty"`
	Topic  string  `json:"topic,omitempty"`
	Rate   float64 `json:"rate"`
}

// An Edge is the hops of one kind between two nodes. Rule is the busiest of its Rules.
type Edge struct {
	From  string  `json:"from"`
	To    string  `json:"to"`
	Kind  string  `json:"kind"`
	Rule  string  `json:"rule,omitempty"`
	Rules int     `json:"rules,omitempty"`
	Rate  float64 `json:"rate"`
	As    string  `json:"as,omitempty"`

	byRule map[string]float64
}

// Draw filters and groups flows.
func Draw(flows []Flow, q Query) Graph {
	kept := make([]Flow, len(flows))
	for i, flow := range flows {
		kept[i] = q.keep(flow)
	}
	hops := slices.Concat(kept...)
	nodes := group(hops, q)

	type edgeKey struct {
		from, to *Node
		kind     string
	}
	edges, in, out := map[edgeKey]*Edge{}, map[*Node]float64{}, map[*Node]float64{}
	for _, hop := range hops {
		from, to := nodes[hop.From], nodes[hop.To]
		out[from], in[to] = out[from]+hop.Rate, in[to]+hop.Rate
		key := edgeKey{from, to, hop.Kind}
		if edges[key] == nil {
			edges[key] = &Edge{From: from.ID, To: to.ID, Kind: hop.Kind, byRule: map[string]float64{}}
		}
		edge := edges[key]
		if edge.Rate, edge.As = edge.Rate+hop.Rate, max(edge.As, hop.As); hop.Rule != "" {
			edge.byRule[hop.Rule] += hop.Rate
		}
	}

	graph := Graph{Nodes: []*Node{}, Edges: slices.AppendSeq([]*Edge{}, maps.Values(edges))}
	for node := range out {
		if _, fed := in[node]; !fed {
			in[node] = out[node]
		}
	}
	for node, rate := range in {
		node.Rate, graph.Nodes = round(rate), append(graph.Nodes, node)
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

func round(rate float64) float64 { return math.Round(rate*100) / 100 }

func (q Query) keep(flow Flow) Flow {
	if q.Topic != "" {
		flow = flow.through(func(p Place) bool { return p.Kind.isTopic() && topic.Overlap(q.Topic, p.Label) })
	}
	if matches := virtualtopic.Glob(q.Client); q.Client != "" {
		flow = flow.through(func(p Place) bool { return p.Kind.isClient() && matches(p.Label) })
	}
	if search := strings.ToLower(q.Search); search != "" {
		flow = flow.through(func(p Place) bool { return strings.Contains(strings.ToLower(p.Label), search) })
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
