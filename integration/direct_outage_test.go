//go:build unix

package integration

import (
	"net"
	"strings"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestDirectUnreachablePeer(t *testing.T) {
	t.Parallel()
	// It takes connections and says nothing, as a firewall might.
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer mute.Close()
	b := h.Start(t, h.Options{})
	splitOrders(operatorOf(b), `{"near":1,"far":1}`)
	hidden := spawnService(t, b, serviceSettings{ID: "hidden", Advertise: mute.Addr().String()}, orders)
	far := embedService(t, b, serviceSettings{ID: "far", Advertise: mute.Addr().String()}, orders)
	near, peer := embedService(t, b, serviceNamed("near"), orders), embedService(t, b, serviceNamed("peer"), orders)
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.do("count", "orders/new", "100")
	wantEachOnce(t, 0, 100, hidden)
	wantEachOnce(t, 0, 100, near, far)
	h.Equal(t, "the share of the member out of reach", far.count(), 50)
	shop.reach("orders/new", directly, peer)
	wantEachOnce(t, 0, 100, peer)
}

func TestDirectKilledPeer(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	splitOrders(op, `{"a":1,"b":1}`)
	doomed, other := spawnService(t, b, serviceNamed("a"), orders), spawnService(t, b, serviceNamed("b"), orders)
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, doomed, other)
	doomed.signal(syscall.SIGKILL)
	h.Eventually(t, "the broker to miss it", func() bool { return directViews(t, op)["a"] == nil })
	shop.reach("orders/new", directly, other)
	shop.do("count", "orders/new", "100")
	wantEachOnce(t, 0, 100, other)
	shop.reach("orders/new", directly, spawnService(t, b, serviceNamed("a"), orders))
}

func TestDirectFrozenPeer(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	splitOrders(operatorOf(b), `{"frozen":1,"partner":1}`)
	frozen, partner := spawnService(t, b, serviceNamed("frozen"), orders), spawnService(t, b, serviceNamed("partner"), orders)
	peer := spawnService(t, b, serviceNamed("peer"), orders)
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, frozen, partner, peer)
	h.Freeze(t, frozen.process.Pid)
	shop.do("stream", "orders/new")
	// Its socket is far from full, so only its silence can send the group through the broker.
	shop.reach("orders/new", byBroker, partner)
	peer.getsMore(20)
	frozen.signal(syscall.SIGCONT)
	shop.reach("orders/new", directly, frozen, partner)
	count := shop.halt()
	wantEachOnce(t, 0, count, frozen, partner)
	wantEachOnce(t, 0, count, peer)
}

func TestDirectWithoutTheBroker(t *testing.T) {
	t.Parallel()
	restart := (*h.Broker).StartOnSamePorts
	for name, outage := range map[string]struct{ begin, end func(*h.Broker) }{
		"frozen":  {func(b *h.Broker) { b.Signal(syscall.SIGSTOP) }, func(b *h.Broker) { b.Signal(syscall.SIGCONT) }},
		"killed":  {(*h.Broker).Kill, restart},
		"stopped": {(*h.Broker).Stop, restart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			splitOrders(operatorOf(b), `{"a":1,"b":1}`)
			// They make a stop take long enough for routes to be reviewed in the middle of it.
			for range 100 {
				b.Connect(h.Login{})
			}
			first, second := embedService(t, b, serviceNamed("a"), orders), embedService(t, b, serviceNamed("b"), orders)
			peer := spawnService(t, b, serviceNamed("peer"), orders)
			shop := spawnService(t, b, serviceNamed("shop"))
			shop.reach("orders/new", directly, first, second, peer)
			shop.do("stream", "orders/new")
			outage.begin(b)
			first.getsMore(100)
			peer.getsMore(100)
			outage.end(b)
			shop.reach("orders/new", directly, embedService(t, b, serviceNamed("newcomer"), orders))
			count := shop.halt()
			wantEachOnce(t, 0, count, first, second)
			wantEachOnce(t, 0, count, peer)
		})
	}
}

func TestDirectLeaseEnds(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"frozen": syscall.SIGSTOP, "killed": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{Config: "direct: {lease: 1s}\n"})
			peer, shop := embedService(t, b, serviceNamed("peer"), orders), embedService(t, b, serviceNamed("shop"))
			shop.reach("orders/new", directly, peer)
			b.Signal(signal)
			h.Eventually(t, "the lease to end", func() bool {
				return strings.Contains(shop.try("publish", "orders/new", probeMark), "cannot be reached")
			})
			h.Contains(t, "the answer", shop.try("publish", "orders/new", "late"), "error", "cannot be reached")
			if signal == syscall.SIGSTOP {
				b.Signal(syscall.SIGCONT)
			} else {
				b.Wait()
				b.StartOnSamePorts()
			}
			shop.reach("orders/new", directly, peer)
			peer.endsWith()
		})
	}
}
