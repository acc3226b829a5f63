//go:build unix

package direct

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestCloseLeavesNoGoroutine(t *testing.T) {
	b := h.Start(t, h.Options{})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	peer, shop := dial(t, b, "peer"), dial(t, b, "shop")
	got := collect(t, peer, "orders")
	collect(t, peer, "ended")
	must(t, peer.Unsubscribe(t.Context(), "ended"))
	publish(t, shop, "orders", "1")
	next(t, got)
	(&testPort{t: t, address: peer.listener.address()}).connect() // it never says anything
	must(t, peer.Close())

	h.Freeze(t, b.PID())
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	h.Equal(t, "subscribing at a frozen broker", shop.Subscribe(soon, "a", func(Message) {}), context.DeadlineExceeded)
	publish(t, shop, "unanswered", "2")
	must(t, shop.Close())
	h.Equal(t, "Publish", shop.Publish(t.Context(), "orders", nil), ErrClosed)
	h.Equal(t, "Subscribe", shop.Subscribe(t.Context(), "orders", func(Message) {}), ErrClosed)
}

func TestARouteOutlivesAnUnansweredQuestion(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	got, shop := collect(t, dial(t, b, "peer"), "orders"), dial(t, b, "shop")
	routeOf(t, shop, "orders")
	h.Freeze(t, b.PID())
	shop.routes.refresh([]string{"orders"})
	b.Kill()
	routeOf(t, shop, "orders")
	publish(t, shop, "orders", "1")
	h.Equal(t, "direct", next(t, got).Direct, true)
}
