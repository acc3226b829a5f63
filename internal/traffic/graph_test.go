package traffic_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/traffic"
)

// flow is one message a second from a publisher to some subscribers.
func flow(publisher, name string, subscribers ...string) traffic.Flow {
	on := traffic.Place{Kind: traffic.Topic, Label: name}
	f := traffic.Flow{{From: traffic.Place{Kind: traffic.Publisher, Label: publisher}, To: on, Kind: "publish", Rate: 1}}
	for _, id := range subscribers {
		f = append(f, traffic.Hop{From: on, To: traffic.Place{Kind: traffic.Subscriber, Label: id}, Kind: "deliver", Rate: 1})
	}
	return f
}

func TestAQueryKeepsTheWaysThroughWhatItNames(t *testing.T) {
	flows := []traffic.Flow{flow("d1", "a/t", "app", "log"), flow("d2", "a/t", "app"), flow("d2", "b/t", "log")}
	for q, want := range map[traffic.Query][]string{
		{Client: "d1"}:                {"publisher:d1>topic:a/t 1", "topic:a/t>subscriber:app 1", "topic:a/t>subscriber:log 1"},
		{Client: "ap*"}:               {"publisher:d1>topic:a/t 1", "publisher:d2>topic:a/t 1", "topic:a/t>subscriber:app 2"},
		{Topic: "b/#"}:                {"publisher:d2>topic:b/t 1", "topic:b/t>subscriber:log 1"},
		{Search: "LOG", Topic: "a/+"}: {"publisher:d1>topic:a/t 1", "topic:a/t>subscriber:log 1"},
		{Search: "nothing"}:           nil,
	} {
		q.Limit = 10
		var got []string
		for _, e := range traffic.Draw(flows, q).Edges {
			got = append(got, fmt.Sprint(e.From, ">", e.To, " ", e.Rate))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %q, want %q", q, got, want)
		}
	}
}

func TestAnEdgeNamesItsBusiestRule(t *testing.T) {
	quiet, busy := flow("d1", "a"), flow("d1", "a")
	quiet[0].Rule, busy[0].Rule, busy[0].Rate = "r1", "r2", 5
	if e := traffic.Draw([]traffic.Flow{quiet, busy}, traffic.Query{Limit: 2}).Edges[0]; e.Rule != "r2" || e.Rules != 2 || e.Rate != 6 {
		t.Errorf("got %+v", e)
	}
}

func TestGroupingKeepsToTheLimitAndLosesNoMessage(t *testing.T) {
	const messages = 300
	random := rand.New(rand.NewPCG(3, 4))
	word := func() string {
		return []string{"", "pump", "others", "客厅", "a1b2c3d4", fmt.Sprint("line", random.IntN(9)), fmt.Sprint(random.IntN(99))}[random.IntN(7)]
	}
	for limit := 2; limit < 30; limit++ {
		var flows []traffic.Flow
		for range messages {
			flows = append(flows, flow(word()+"-"+word(), word()+"/"+word()+"/"+word(), "app"+word()))
		}
		graph := traffic.Draw(flows, traffic.Query{Limit: limit})
		nodes, rates, ids := map[traffic.Kind]int{}, map[traffic.Kind]float64{}, map[string]bool{}
		for _, node := range graph.Nodes {
			nodes[node.Kind]++
			rates[node.Kind] += node.Rate
			ids[node.ID] = true
		}
		for kind, count := range nodes {
			if count > limit || rates[kind] != messages {
				t.Errorf("limit %d: %d nodes of the kind %s, with a rate of %v", limit, count, kind, rates[kind])
			}
		}
		if len(ids) != len(graph.Nodes) || slices.ContainsFunc(graph.Edges, func(e *traffic.Edge) bool { return !ids[e.From] || !ids[e.To] }) {
			t.Errorf("limit %d: an ID is missing, or is used twice", limit)
		}
		if slices.Reverse(flows); !reflect.DeepEqual(traffic.Draw(flows, traffic.Query{Limit: limit}), graph) {
			t.Errorf("limit %d: the graph depends on the order of the flows", limit)
		}
	}
}
