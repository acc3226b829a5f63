package integration

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestSplitIsExactInEveryHundred(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, bystander := b.Connect(h.Login{}), worker(b, "audit")
	weights := map[string]int{"b1": 40, "b2": 40, "bb": 20}
	members := map[string]*h.Client{
		"b1": b.Connect(h.Login{ID: "b1", Version: h.V311}).Subscribe(1, orders),
		"b2": b.Connect(h.Login{ID: "b2", Resume: true}).Subscribe(2, "orders/+"),
		"bb": b.Connect(h.Login{ID: "bb"}).Subscribe(0, "#", orders),
	}
	splitOrders(op, `{"b1":40,"b2":40,"bb":20}`)
	for qos := range 3 {
		// A new publisher must not start the turns afresh.
		for part := range slices.Chunk(orderRange(byte(qos), 0, 300), 37) {
			pub := b.Connect(h.Login{})
			pub.PublishAll(part)
			pub.Disconnect()
		}
		var all []int
		for id, member := range members {
			got := numbersOf(member.Drain())
			for start := range 201 {
				from, _ := slices.BinarySearch(got, start)
				to, _ := slices.BinarySearch(got, start+100)
				if off := to - from - weights[id]; off < -1 || off > 1 {
					t.Fatalf("at QoS %d, %s got %d of the hundred from %d", qos, id, to-from, start)
				}
			}
			all = append(all, got...)
		}
		slices.Sort(all)
		h.EqualSlices(t, "the members' messages", all, countTo(300))
		bystander.WantNumbers(0, 300)
	}
	waitSplit(t, op, splitCounts{Delivered: 900})
}

func TestSplitReplacesOneServiceByAnotherUnderLoad(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, pub := b.Connect(h.Login{}), b.Connect(h.Login{})
	first := splitOrders(op, `{"old":100,"new":0}`)
	old, next := worker(b, "old"), worker(b, "new")
	pub.PublishAll(orderRange(1, 0, 10))
	for _, m := range orderRange(1, 10, 1000) {
		pub.Send(m.Encode(h.V5, pub.NextID()))
	}
	h.Equal(t, "replaced", splitOrders(op, `{"old":0,"new":100}`).Replaced, first.ID)
	for range 990 {
		pub.Expect(h.PUBACK)
	}
	pub.PublishAll(orderRange(1, 1000, 1010))

	before, after := numbersOf(old.Drain()), numbersOf(next.Drain())
	h.EqualSlices(t, "the two services' messages", append(before, after...), countTo(1010))
	h.Equal(t, "both had some", min(len(before), len(after)) >= 10, true)
	waitSplit(t, op, splitCounts{Delivered: 1010})
}

func TestSplitGivesAMemberOfWeightZeroNothingEvenWhenItIsAlone(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, old := b.Connect(h.Login{}), worker(b, "old")
	splitOrders(op, `{"old":0,"new":1}`)
	op.PublishAll(orderRange(1, 0, 5))
	old.Want()
	waitSplit(t, op, splitCounts{Waiting: 5})
	splitOrders(op, `{"old":1,"new":1}`)
	old.WantNumbers(0, 5)
}

func TestSplitGovernsItsMembersShareGroup(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	join := func(id, group string) *h.Client {
		return b.Connect(h.Login{ID: id}).Subscribe(1, "$share/"+group+"/"+orders)
	}
	heavy, light, unlisted, other := join("heavy", "g"), join("light", "g"), join("unlisted", "g"), join("other", "audit")
	rule := splitOrders(op, `{"heavy":0.75,"light":0.25}`)
	op.PublishAll(orderRange(1, 0, 12))
	h.Equal(t, "heavy's share", len(heavy.Drain()), 9)
	h.Equal(t, "light's share", len(light.Drain()), 3)
	unlisted.Want()
	wantShared(t, 12, other)

	removeRule(op, rule.ID)
	op.PublishAll(orderRange(1, 0, 12))
	wantShared(t, 12, heavy, light, unlisted)
}

func TestSplitSkipsAMemberThatHasUnsubscribed(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, stays, goes := b.Connect(h.Login{}), worker(b, "a"), worker(b, "b")
	splitOrders(op, `{"a":1,"b":9,"never":90}`)
	goes.Unsubscribe(orders)
	op.PublishAll(orderRange(1, 0, 10))
	wantShared(t, 10, stays)
	goes.Want()
}

func TestSplitFollowsAForward(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	splitOrders(op, `{"a":1,"b":1}`)
	op.Pub("orders/1", "waited")
	makeForward(op, orders, "sales/#")
	moved := b.Connect(h.Login{ID: "a"}).Subscribe(1, "sales/#")
	wantNext(t, moved, "sales/1 waited")
	stayed := worker(b, "b")
	op.PublishAll(h.Numbered(h.Message{Topic: "sales/1", QoS: 1}, 0, 10))
	wantShared(t, 10, moved, stayed)
}

func TestSplitStickyKeysStayAndFewMove(t *testing.T) {
	t.Parallel()
	const keys = 48
	for _, sticky := range []string{"topic", "client"} {
		t.Run(sticky, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			// owners sends two messages for each key, and says who got them.
			owners := func(weights string, online ...string) map[string]string {
				op, members := b.Connect(h.Login{}), map[string]*h.Client{}
				op.MustControl("split", fmt.Sprintf(`{"topic":"orders/#","weights":%s,"sticky":%q}`, weights, sticky))
				for _, id := range online {
					members[id] = worker(b, id)
				}
				for n := range keys {
					key := fmt.Sprint("key", n)
					if sticky == "topic" {
						op.PublishAll([]h.Message{{Topic: "orders/" + key, Payload: key}, {Topic: "orders/" + key, Payload: key, QoS: 1}})
						continue
					}
					pub := b.Connect(h.Login{ID: key})
					pub.PublishAll([]h.Message{{Topic: "orders/one", Payload: key}, {Topic: "orders/two", Payload: key, QoS: 1}})
					pub.Drop()
				}
				owner := map[string]string{}
				for id, member := range members {
					for _, p := range member.Drain() {
						if other := owner[p.Payload]; other != "" && other != id {
							t.Errorf("%s went to %s and %s", p.Payload, other, id)
						}
						owner[p.Payload] = id
					}
					member.Disconnect()
				}
				h.Equal(t, "keys received", len(owner), keys)
				return owner
			}
			const even = `{"a":1,"b":1,"c":1}`
			first := owners(even, "a", "b", "c")
			b.Restart()
			h.Equal(t, "the same owners after a restart", maps.Equal(owners(even, "c", "b", "a"), first), true)

			moved, withoutC := 0, owners(even, "a", "b")
			for key, owner := range owners(`{"a":1,"b":1,"c":2}`, "a", "b", "c") {
				if owner != first[key] {
					moved++
					h.Equal(t, "the new owner of "+key, owner, "c")
				}
				if first[key] != "c" {
					h.Equal(t, "the owner of "+key+" while c is away", withoutC[key], first[key])
				}
			}
			// A share that grows from a third to a half needs a sixth of the keys.
			if moved < keys/12 || moved > keys/4 {
				t.Errorf("%d of %d keys moved", moved, keys)
			}
		})
	}
}

func TestSplitHonoursItsMembersConditions(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, away := b.Connect(h.Login{}), h.Login{ID: "large", Resume: true}
	splitOrders(op, `{"small":1,"large":1}`)
	subscribeWith(t, b.Connect(away), orders, "when", "payload > 100").Disconnect()
	small := subscribeWith(t, b.Connect(h.Login{ID: "small"}), orders, "when", "payload < 10")
	for _, amount := range []string{"101", "1", "50", "102", "2"} {
		op.Pub("orders/new", amount)
	}
	wantNext(t, small, "orders/new 1", "orders/new 2")
	b.Connect(away).Want("orders/new 101", "orders/new 102")
	waitSplit(t, op, splitCounts{Delivered: 4})
}
