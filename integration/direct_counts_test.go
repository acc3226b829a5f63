package integration

import (
	"fmt"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

type directView struct {
	Address  string
	Routes   int
	To, From []struct {
		Client   string
		Messages int
	}
}

// directViews has the services among the clients.
func directViews(t *testing.T, op *h.Client) map[string]*directView {
	t.Helper()
	type client struct {
		ID     string `json:"client"`
		Direct *directView
	}
	views := map[string]*directView{}
	for _, c := range askBroker[struct{ Clients []client }](t, op, "clients", "").Clients {
		views[c.ID] = c.Direct
	}
	return views
}

func TestDirectCounts(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	splitOrders(op, `{"a":3,"b":1}`)
	op.MustControl("forward", `{"from":"old/#","to":"orders/#"}`)
	first, second := embedService(t, b, serviceNamed("a"), orders), embedService(t, b, serviceNamed("b"), orders)
	shop := embedService(t, b, serviceNamed("shop"))
	shop.do("count", "old/new", "100")
	waitSplit(t, op, splitCounts{Delivered: 100})
	views := directViews(t, op)
	h.Equal(t, "the publisher", fmt.Sprint(*views["shop"]), "{ 1 [{a 75} {b 25}] []}")
	h.Equal(t, "a subscriber", fmt.Sprint(views["a"].From), "[{shop 75}]")
	h.Contains(t, "its address", views["a"].Address, "127.0.0.1:")
	for _, rule := range countedRules(t, op) {
		h.Equal(t, "the messages of "+rule.ID, rule.Messages, 100)
	}
	h.Contains(t, "clients", b.MustCLI("clients"), "75 to a, 25 to b", "25 from shop")
	h.Contains(t, "route", b.MustCLI("route", "orders/new"), views["a"].Address, "75%")
	h.Contains(t, "explain", b.MustCLI("explain", "old/new", "--client", "shop"), "shop sends it to a directly", "so far: 75")

	type explanation struct {
		Deliveries []struct{ Direct bool }
	}
	for client, want := range map[string]string{"shop": "[{true}]", "stock": "[{false}]"} {
		got := askBroker[explanation](t, op, "explain", `{"topic":"old/new","client":"`+client+`"}`)
		h.Equal(t, "explain for "+client, fmt.Sprint(got.Deliveries), want)
	}
	type edge struct{ From, To, Kind string }
	edges := askBroker[struct{ Traffic struct{ Edges []edge } }](t, op, "traffic", "").Traffic.Edges
	edges = slices.DeleteFunc(edges, func(e edge) bool { return e.Kind != "direct" })
	h.Equal(t, "direct edges", len(edges), 2)

	// What a member got just before it left still counts, and is no drop.
	shop.do("count", "old/new", "100")
	h.Eventually(t, "the messages", func() bool { return first.count()+second.count() == 200 })
	second.do("close")
	waitSplit(t, op, splitCounts{Delivered: 200})
}
