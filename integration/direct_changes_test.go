package integration

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// eachRelay runs a test with only direct peers, and with a stock subscriber beside them, for
// which every message passes the broker too. The test returns how many it has published.
func eachRelay(t *testing.T, test func(*testing.T, *h.Broker) int) {
	t.Parallel()
	t.Run("peers only", func(t *testing.T) {
		t.Parallel()
		test(t, h.Start(t, h.Options{}))
	})
	t.Run("with a stock subscriber", func(t *testing.T) {
		t.Parallel()
		b := h.Start(t, h.Options{})
		stock := b.Connect(h.Login{}).Subscribe(0, orders)
		stock.WantNumbers(0, test(t, b))
		stock.Want()
	})
}

func TestDirectChangesUnderLoad(t *testing.T) {
	eachRelay(t, func(t *testing.T, broker *h.Broker) int {
		op := operatorOf(broker)
		b := spawnService(t, broker, serviceNamed("b"), orders)
		shop := spawnService(t, broker, serviceNamed("shop"))
		shop.do("stream", "orders/new")
		b.getsMore(20)

		// For a while the split has nobody to give to.
		splitOrders(op, `{"b":0,"c":100}`)
		c := spawnService(t, broker, serviceNamed("c"), orders)
		c.getsMore(20)
		listener := spawnService(t, broker, serviceNamed("listener"), orders)
		listener.getsMore(20)
		splitOrders(op, `{"b":40,"c":40,"d":20}`)
		d := spawnService(t, broker, serviceNamed("d"), orders)
		b.getsMore(20)
		d.getsMore(20)
		op.MustControl("forward", `{"from":"orders/#","to":"sales/#"}`)
		renamed := embedService(t, broker, serviceNamed("renamed"), "sales/#")
		renamed.getsMore(20)
		c.do("close")
		d.getsMore(20)
		d.do("unsubscribe", orders)
		b.getsMore(20)

		count := shop.halt()
		shop.do("close")
		wantEachOnce(t, 0, count, b, c, d)
		for _, late := range []*directService{listener, renamed} {
			first := count
			for _, a := range late.got() {
				n, _ := strconv.Atoi(a.payload)
				first = min(first, n)
			}
			wantEachOnce(t, first, count, late)
		}
		return count
	})
}

func TestDirectMembersComeAndGoUnderLoad(t *testing.T) {
	eachGroupKind(t, func(t *testing.T, b *h.Broker, filter string) {
		members := []*directService{embedService(t, b, serviceNamed("a"), filter)}
		shop := spawnService(t, b, serviceNamed("shop"))
		shop.do("stream", "orders/new")
		for round := range 6 {
			next := embedService(t, b, serviceNamed([]string{"b", "c", "a"}[round%3]), filter)
			next.getsMore(5)
			last := members[len(members)-1]
			if round%2 == 0 {
				last.do("unsubscribe", filter)
				next.getsMore(5)
			}
			last.do("close")
			members = append(members, next)
		}
		wantEachOnce(t, 0, shop.halt(), members...)
	})
}

func TestDirectSlowMemberGivesItsBacklogBack(t *testing.T) {
	t.Parallel()
	for _, leave := range [][]string{{"close"}, {"unsubscribe", orders}} {
		t.Run(leave[0], func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			splitOrders(operatorOf(b), `{"slow":1,"quick":1}`)
			slow := spawnService(t, b, serviceSettings{ID: "slow", Delay: 50 * time.Millisecond}, orders)
			quick := spawnService(t, b, serviceNamed("quick"), orders)
			shop := spawnService(t, b, serviceNamed("shop"))
			shop.reach("orders/new", directly, slow, quick)
			shop.do("count", "orders/new", "1000")
			slow.do(leave...)
			wantEachOnce(t, 0, 1000, slow, quick)
		})
	}
}

func TestDirectMemberThatClosesWaitsForABrokerThatHasPaused(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	splitOrders(operatorOf(b), `{"slow":1,"quick":1}`)
	slow := spawnService(t, b, serviceSettings{ID: "slow", Delay: 50 * time.Millisecond}, "other", orders)
	quick := spawnService(t, b, serviceNamed("quick"), orders)
	shop := spawnService(t, b, serviceNamed("shop"))
	shop.reach("orders/new", directly, slow, quick)
	shop.do("count", "orders/new", "1000")
	b.Signal(syscall.SIGSTOP)
	defer time.AfterFunc(2500*time.Millisecond, func() { b.Signal(syscall.SIGCONT) }).Stop()
	slow.do("close")
	wantEachOnce(t, 0, 1000, slow, quick)
}

func TestDirectResumesWhenABacklogIsGone(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := operatorOf(b)
	splitOrders(op, `{"a":1}`)
	const backlog = 4000 // more than a member's window and buffer take
	op.PublishAll(h.Numbered(h.Message{Topic: "orders/new", Payload: " " + strconv.Itoa(1<<60), QoS: 1}, 0, backlog))
	shop := embedService(t, b, serviceNamed("shop"))
	shop.do("publish", "orders/new", probeMark)
	member := embedService(t, b, serviceNamed("a"), orders)
	shop.reach("orders/new", directly, member)
	h.Eventually(t, "the backlog", func() bool { return member.count() == backlog })
}
