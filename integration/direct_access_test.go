package integration

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	aliceWritesOrders = "user alice\ntopic write orders/#\n"
	bobReadsOrders    = "user bob\ntopic read orders/open\n"
)

func TestDirectUnderAnACL(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth(aliceWritesOrders+bobReadsOrders, ""))
	bob := spawnService(t, b, serviceSettings{ID: "bob", User: "bob"}, orders)
	admin := spawnService(t, b, serviceSettings{ID: "admin", User: "admin"}, "#")
	alice := spawnService(t, b, serviceSettings{ID: "alice", User: "alice"})
	alice.reach("orders/open", directly, bob, admin)
	alice.do("publish", "orders/open", "1")
	alice.do("publish", "orders/secret", "2")
	h.Contains(t, "a topic that she may not write", alice.try("publish", "prices/tea", "3"), "error not authorized")
	h.Contains(t, "a filter that she may not read", alice.try("subscribe", orders), "error not authorized")
	h.Contains(t, "a reader that writes", bob.try("publish", "orders/open", "4"), "error not authorized")

	// A new receiver shows that the route has followed.
	observer := embedService(t, b, serviceSettings{ID: "witness", User: "admin"})
	reloadACL(b, aliceWritesOrders)
	observer.do("subscribe", orders)
	alice.reach("orders/open", directly, observer)
	alice.do("publish", "orders/open", "5")
	h.Eventually(t, "the message", func() bool { return admin.count() == 3 })

	reloadACL(b, bobReadsOrders)
	h.Eventually(t, "the right to write to end", func() bool { return strings.Contains(alice.try("publish", "orders/open", probeMark), "not authorized") })
	alice.try("publish", "orders/open", "6")
	reloadACL(b, aliceWritesOrders+bobReadsOrders)
	alice.reach("orders/open", directly, bob, admin)
	bob.endsWith("directly orders/open 1")
	admin.endsWith("directly orders/open 1", "directly orders/secret 2", "directly orders/open 5")
}

func TestDirectLosesNothingToNewGrants(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("topic $timer/#\n"+aliceWritesOrders+bobReadsOrders, "  allow_anonymous: true\n"))
	op := b.Connect(asUser("admin", "op"))
	bob := spawnService(t, b, serviceSettings{ID: "bob", User: "bob"}, orders)
	alice := spawnService(t, b, serviceSettings{ID: "alice", User: "alice"})
	alice.do("stream", "orders/open")
	bob.getsMore(20)
	mustReload(b)
	bob.getsMore(20)
	splitOrders(op, `{"bob":1}`)
	b.Elapse(1) // past the grace of the old grants
	bob.getsMore(20)
	wantEachOnce(t, 0, alice.halt(), bob)
}

func TestDirectResumesAfterAKick(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	peer, shop := spawnService(t, b, serviceNamed("peer"), orders), spawnService(t, b, serviceNamed("shop"))
	for _, id := range []string{"shop", "peer"} {
		shop.reach("orders/new", directly, peer)
		op.MustControl("kick", `{"client":"`+id+`"}`)
		h.Eventually(t, id+" to come back", func() bool { return directViews(t, op)[id] != nil })
	}
	shop.reach("orders/new", directly, peer)
}

func TestDirectAdvertisedHost(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "direct: {allow_hosts: []}\n"})
	// Nobody publishes to this client, so nothing is dialled.
	c := b.Connect(h.Login{})
	register := func(address string) string {
		return fmt.Sprintf(`{"key":%q,"address":%q}`, base64.StdEncoding.EncodeToString(make([]byte, 32)), address)
	}
	wantCommandRefused(t, c, "register", register("127.0.0.2:1"), "direct.allow_hosts")
	wantCommandRefused(t, c, "register", register("localhost:1"), "direct.allow_hosts")
	wantCommandRefused(t, c, "register", register("127.0.0.1"), "host:port")
	wantCommandRefused(t, c, "register", `{"key":"c2hvcnQ="}`, "Ed25519")

	peer := embedService(t, b, serviceSettings{ID: "peer", Listen: "127.0.0.2:0"})
	answer := peer.try("subscribe", orders)
	if strings.Contains(answer, "listen for peers") {
		t.Skip("this system has only one loopback address")
	}
	h.Contains(t, "the answer", answer, "error not authorized", "direct.allow_hosts")

	b.WriteFile("config.yaml", "direct: {lease: 2s, allow_hosts: [127.0.0.0/30, localhost]}\n")
	mustReload(b)
	c.MustControl("register", register("localhost:1"))
	peer.do("subscribe", orders)
	shop := embedService(t, b, serviceNamed("shop"), "replies")
	shop.reach("orders/new", directly, peer)

	b.WriteFile("config.yaml", "direct: {lease: 2s}\n")
	mustReload(b)
	shop.reach("orders/new", byBroker, peer)
	b.Elapse(3)
	peer.reach("replies", directly, shop) // its lease has gone on
}
