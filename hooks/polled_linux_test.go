//go:build !noeventloop

package hooks_test

import (
	"log/slog"
	"runtime"
	"testing"

	"github.com/vtmq/vtmq/hooks"
	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
)

// It is not parallel, since it counts goroutines.
func TestIdleConnectionsHoldNoGoroutine(t *testing.T) {
	store, _ := brokertest.OpenStore(t, t.TempDir())
	connect := serve(t, store, hooks.NewChain(slog.New(slog.DiscardHandler)), nil)
	before := runtime.NumGoroutine()
	for range 80 {
		connect().Subscribe(0, "commands").Pub("readings", "1")
	}
	h.Eventually(t, "their goroutines to end", func() bool { return runtime.NumGoroutine() < before+10 })
}
