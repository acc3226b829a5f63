package integration

import (
	"fmt"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestDirectStalledPublisherNeitherHoldsUpNorMissesANewSubscriber(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	shop := spawnService(t, b, serviceNamed("shop"))
	for round := range 2 {
		topic := fmt.Sprint("orders/", round)
		shop.do("publish", topic, "unheard")
		h.Freeze(t, shop.process.Pid)
		stock := b.Connect(h.Login{}).Subscribe(0, topic)
		// The publisher wakes to this command and the broker's notice at once.
		fmt.Fprintln(shop.in, "publish", topic, "first")
		shop.signal(syscall.SIGCONT)
		shop.answer()
		shop.do("publish", topic, "second")
		h.Equal(t, "the first message", stock.Receive().Payload, "first")
		stock.Unsubscribe(topic)
	}

	shop.do("publish", "sales", "unheard")
	h.Freeze(t, shop.process.Pid)
	peer := embedService(t, b, serviceNamed("peer"), "sales")
	fmt.Fprintln(shop.in, "publish sales first")
	shop.signal(syscall.SIGCONT)
	shop.answer()
	h.Eventually(t, "the peer to get the message", func() bool { return peer.count() > 0 })
	h.Equal(t, "what it got", peer.got()[0].payload, "first")
}
