package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestDirectRoutesFollowTheRules(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	op.MustControl("bind", `{"client":"shop","to":"orders/bound"}`)
	op.MustControl("forward", `{"from":"old/#","to":"orders/#"}`)
	op.MustControl("copy", `{"from":"orders/new","to":"archive/new"}`)
	op.MustControl("subscribe", `{"client":"dummy","topic":"orders/new","as":"$me/in"}`)
	exact := spawnService(t, b, serviceNamed("exact"), "orders/new")
	wild := spawnService(t, b, serviceNamed("wild"), "orders/#")
	old := spawnService(t, b, serviceNamed("old"), "old/+")
	both := spawnService(t, b, serviceNamed("both"), "orders/new", "archive/#")
	dummy := embedService(t, b, serviceNamed("dummy"), "$me/#")
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, exact, wild, old, both, dummy)

	shop.do("publish", "orders/new", "1")
	shop.do("publish", "old/new", "2")
	shop.do("publish", "$me", "3")
	shop.do("publish", "elsewhere", "4")
	shop.do("close")
	exact.endsWith("directly orders/new 1", "directly orders/new 2")
	wild.endsWith("directly orders/new 1", "directly orders/new 2", "directly orders/bound 3")
	old.endsWith("directly old/new 1", "directly old/new 2", "directly old/bound 3")
	both.endsWith("directly orders/new 1", "directly orders/new 2", "directly archive/new 1", "directly archive/new 2")
	dummy.endsWith("directly $me/in 1", "directly $me/in 2")
}

func TestDirectByMeaning(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	operatorOf(b).MustControl("describe", `{"topic":"sensors/temperature","open":true}`)
	finder := spawnService(t, b, serviceNamed("finder"), "$find/temperature/#")
	sensor := spawnService(t, b, serviceNamed("sensor"))
	sensor.reach("sensors/temperature", directly, finder)
	sensor.do("publish", "sensors/temperature", "1")
	sensor.do("publish", "attic/temperature", "2") // the broker has never seen this one
	sensor.do("publish", "attic/humidity", "3")
	sensor.do("publish", "$auto", `{"temperature":4}`)
	finder.endsWith("directly $find/temperature/sensors/temperature 1", "directly $find/temperature/attic/temperature 2",
		`relayed $find/temperature/sensors/temperature {"temperature":4}`)
}

func TestDirectWeights(t *testing.T) {
	t.Parallel()
	for name, topic := range map[string]string{"one topic": "orders/new", "a topic for each message": "orders/*"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			splitOrders(operatorOf(b), `{"b1":40,"b2":40,"bb":20}`)
			var members []*directService
			for _, id := range []string{"b1", "b2", "bb"} {
				members = append(members, spawnService(t, b, serviceNamed(id), orders))
			}
			shop := spawnService(t, b, serviceNamed("shop"))
			shop.reach("orders/new", directly, members...)
			shop.do("count", topic, "100")
			wantEachOnce(t, 0, 100, members...)
			for i, share := range []int{40, 40, 20} {
				m := members[i]
				h.Equal(t, "the share of "+m.id, m.count(), share)
				h.Equal(t, "any relayed to "+m.id, slices.ContainsFunc(m.got(), func(a arrival) bool { return a.way == byBroker }), false)
			}
		})
	}
}

func TestDirectSticksWhereTheBrokerWould(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	op.MustControl("split", `{"topic":"orders/#","weights":{"a":1,"b":1},"sticky":"topic"}`)
	first, second := embedService(t, b, serviceNamed("a"), orders), embedService(t, b, serviceNamed("b"), orders)
	shop := embedService(t, b, serviceNamed("shop"))
	const topics = 20
	shop.do("count", "orders/*", strconv.Itoa(topics))
	shop.do("count", "orders/*", strconv.Itoa(topics))
	for n := range topics {
		op.Pub(fmt.Sprint("orders/", n), "stock")
	}
	h.Eventually(t, "all to arrive", func() bool { return first.count()+second.count() == 3*topics })
	for _, s := range []*directService{first, second} {
		counts := map[string]int{}
		for _, a := range s.got() {
			counts[a.topic]++
		}
		for topic, count := range counts {
			h.Equal(t, s.id+"'s messages on "+topic, count, 3)
		}
		h.Equal(t, "any direct to "+s.id, slices.ContainsFunc(s.got(), func(a arrival) bool { return a.way == directly }), true)
	}
}

func TestDirectSharedSubscription(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	const shared = "$share/g/" + orders
	first, second := spawnService(t, b, serviceNamed("a"), shared), spawnService(t, b, serviceNamed("b"), shared)
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, first, second)
	shop.do("count", "orders/new", "100")
	h.Eventually(t, "equal shares", func() bool { return first.count() == 50 && second.count() == 50 })

	// Only the broker can keep the turns of a group with a stock member.
	stock := b.Connect(h.Login{}).Subscribe(0, shared)
	shop.reach("orders/new", byBroker, first, second)
	shop.do("count", "orders/new", "30")
	h.Eventually(t, "equal shares", func() bool { return first.count() == 60 && second.count() == 60 })
	shop.do("close")
	h.Equal(t, "the stock member's share", len(withoutProbes(stock.Drain())), 10)
}

func TestDirectBesideOtherReceivers(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var posted []string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if h.Equal(t, "a mark in the request", strings.Contains(fmt.Sprint(r.Header), "vtmq-served"), false); !strings.HasPrefix(string(body), probeMark) {
			posted = append(posted, string(body))
		}
	}))
	defer hook.Close()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	op.MustControl("push", `{"topic":"orders/#","url":"`+hook.URL+`"}`)
	op.MustControl("subscribe", `{"client":"picky","topic":"orders/#","as":"$me/#","when":"payload.n > 1"}`)
	stock := b.Connect(h.Login{}).Subscribe(0, orders)
	peer := spawnService(t, b, serviceNamed("peer"), orders)
	member := spawnService(t, b, serviceNamed("member"), "$share/g/"+orders)
	twoWays := embedService(t, b, serviceNamed("two-ways"), orders, "$share/h/"+orders)
	picky := embedService(t, b, serviceNamed("picky"), "$me/#")
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, peer, member)

	one, two, kept := `{"n":1}`, `{"n":2}`, `{"n":3}`
	shop.do("publish", "orders/new", one)
	shop.do("publish", "orders/new", two)
	shop.do("retain", "orders/new", kept)
	shop.do("close")
	for _, s := range []*directService{peer, member} {
		s.endsWith("directly orders/new "+one, "directly orders/new "+two, "relayed orders/new "+kept)
	}
	twoWays.endsWith(slices.Repeat([]string{"relayed orders/new " + one, "relayed orders/new " + two, "relayed orders/new " + kept}, 2)...)
	picky.endsWith("relayed $me/new "+two, "relayed $me/new "+kept)
	embedService(t, b, serviceNamed("late"), orders).endsWith("relayed orders/new " + kept)

	packets := stock.Drain()
	for _, p := range packets {
		h.Equal(t, "user properties", len(p.Props.All(h.UserProperty)), 0)
	}
	h.EqualSlices(t, "the stock subscriber", withoutProbes(packets), []string{"orders/new " + one, "orders/new " + two, "orders/new " + kept})
	h.Eventually(t, "the webhook to get the last", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Contains(posted, kept)
	})
	h.EqualSlices(t, "the webhook", posted, []string{one, two, kept})
}

func TestDirectLeavesAPublishersConditionToTheBroker(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	operatorOf(b).MustControl("copy", `{"from":"orders/#","to":"large/#","when":"payload.n > 1"}`)
	peer := embedService(t, b, serviceNamed("peer"), "large/#")
	shop := embedService(t, b, serviceNamed("shop"))
	shop.do("publish", "orders/new", `{"n":1}`)
	shop.do("publish", "orders/new", `{"n":2}`)
	peer.endsWith(`relayed large/new {"n":2}`)
}

func TestDirectSendsTheBrokerNoPayload(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	peer := spawnService(t, b, serviceNamed("peer"), orders)
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, peer)
	shop.do("publish", "nobody/listens", probeMark)
	const count = 2000
	shop.do("count", "nobody/listens", strconv.Itoa(count))
	shop.do("count", "orders/new", strconv.Itoa(count))
	shop.do("close")
	wantEachOnce(t, 0, count, peer)

	// The figures are published together, so this one shows that they are current.
	op := operatorOf(b)
	op.WaitStat("drops/no_subscriber", func(n int) bool { return n == count+1 })
	op.MustControl("copy", `{"from":"a","to":"b"}`)
	op.WaitStat("rules/count", func(n int) bool { return n == 1 })
	if received := operatorOf(b).WaitStat("publish/messages/received", func(int) bool { return true }); received > count/4 {
		t.Errorf("the broker received %d messages, more than the commands can account for", received)
	}
}

func TestDirectOverWebSocket(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	peer := embedService(t, b, serviceSettings{ID: "peer", URL: b.URL("ws")}, orders)
	embedService(t, b, serviceSettings{ID: "shop", URL: b.URL("ws")}).reach("orders/new", directly, peer)
}
