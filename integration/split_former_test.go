package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// wantOrder publishes an order, and requires that some clients get it and the others nothing.
func wantOrder(b *h.Broker, receivers []*h.Client, others ...*h.Client) {
	b.Connect(h.Login{}).Pub("orders/new", "1")
	for _, c := range receivers {
		c.Want("orders/new 1")
	}
	for _, c := range others {
		c.Want()
	}
}

func only(clients ...*h.Client) []*h.Client { return clients }

func TestFormerMemberGetsNothingUntilItSubscribesAnew(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("split", `{"topic":"orders/#","weights":{"old":1,"new":1}}`)
	old, member, audit := d.b.Connect(h.Login{ID: "old"}).Subscribe(1, "#"), worker(d.b, "new"), worker(d.b, "audit")

	const change = `{"topic":"orders/#","weights":{"new":1}}`
	preview := d.do("split", withField(change, `"dry_run":true`)).Preview
	h.Contains(t, "the warnings", strings.Join(preview.Warnings, "\n"), "old would get nothing of orders/# until it subscribes anew")
	id := d.do("split", change).ID
	wantOrder(d.b, only(member, audit), old)
	h.Contains(t, "the explanation", d.do("explain", `{"topic":"orders/new"}`).text, "old is passed over: it was taken out of "+id)
	h.Contains(t, "the rule", d.do("rules", "").text, `"former_members":["old"]`)
	h.Contains(t, "the rule in the CLI", d.b.MustCLI("rules"), "former members", "old")

	// Its other topics go on, and neither another filter nor another change brings the orders back.
	old.Subscribe(1, "other")
	d.do("split", `{"topic":"orders/#","weights":{"new":2}}`)
	audit.Pub("news", "2")
	old.Want("news 2")
	wantOrder(d.b, only(member, audit), old)

	old.Subscribe(1, "#")
	wantOrder(d.b, only(member, audit, old))
	h.Equal(t, "whether it is still listed", strings.Contains(d.do("rules", "").text, "former_members"), false)
}

func TestFormerMemberThatIsAwayStaysOutAcrossARestart(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, login := b.Connect(h.Login{}), resumable(h.Login{ID: "old"})
	splitOrders(op, `{"old":1}`)
	old := b.Connect(login).Subscribe(1, orders)
	op.Pub("orders/new", "unfinished")
	holdBack(old, 1)
	old.Drop()
	splitOrders(op, `{"new":1}`)
	b.Crash()

	b.Connect(h.Login{}).Pub("orders/new", "later")
	member := worker(b, "new")
	wantNext(t, member, "orders/new unfinished", "orders/new later")
	wantOrder(b, only(member), b.Connect(login))
}

func TestFormerMembersFollowApplyUndoAndRemove(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	id := d.do("split", `{"topic":"orders/#","weights":{"a":1}}`).ID
	a, b := worker(d.b, "a"), worker(d.b, "b")
	d.do("apply", asItems(`{"remove":{"id":"`+id+`"}}`, `{"split":{"topic":"orders/#","weights":{"b":1}}}`))
	wantOrder(d.b, only(b), a)
	d.do("undo", "")
	wantOrder(d.b, only(a), b)

	remove := `{"id":"` + id + `"}`
	preview := d.do("remove", withField(remove, `"dry_run":true`)).Preview
	h.Contains(t, "the warnings", strings.Join(preview.Warnings, "\n"), "b would get every message of orders/# again")
	d.do("remove", remove)
	wantOrder(d.b, only(a, b))
	d.do("undo", "")
	wantOrder(d.b, only(a), b)

	d.do("split", `{"topic":"orders/new","weights":{"b":1}}`)
	wantOrder(d.b, only(a, b))
}

func TestFormerMembersFollowTheConfigFile(t *testing.T) {
	t.Parallel()
	config := func(member string) string {
		return "rules:\n  - split: {topic: 'orders/#', weights: {" + member + ": 1}}\n"
	}
	b := h.Start(t, h.Options{Config: config("a")})
	join := func(id string) *h.Client { return b.Connect(resumable(h.Login{ID: id})) }
	first, second := join("a").Subscribe(1, orders), join("b").Subscribe(1, orders)
	b.WriteFile("config.yaml", config("b"))
	mustReload(b)
	wantOrder(b, only(second), first)

	b.Stop()
	b.WriteFile("config.yaml", config("c"))
	b.Start()
	wantOrder(b, only(worker(b, "c")), join("a"), join("b"))
}

func TestFormerMembersShareGroupStaysOutWithIt(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	join := func(id string) *h.Client { return b.Connect(h.Login{ID: id}).Subscribe(1, "$share/old/"+orders) }
	listed, unlisted, member := join("listed"), join("unlisted"), worker(b, "new")
	splitOrders(op, `{"listed":1,"new":1}`)
	splitOrders(op, `{"new":1}`)
	wantOrder(b, only(member), listed, unlisted)
	wantOrder(b, only(member, join("newcomer")), listed, unlisted)
}

func TestFormerMemberStaysOutUnderANewLeader(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, _ := c.roles()
	op, old, member := follower.Connect(h.Login{}), worker(follower, "old"), worker(follower, "new")
	splitOrders(op, `{"old":1,"new":1}`)
	splitOrders(op, `{"new":1}`)
	leader.Stop()
	for _, client := range only(old, member) {
		client.Subscribe(0, "unused") // its answer shows that the client has rejoined
	}
	wantOrder(follower, only(member), old)
}
