package sharegroup

import (
	"math"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/session"
)

func TestAffinityNeverChanges(t *testing.T) {
	m := Member{Receiver: delivery.Receiver{Session: session.New(nil, 1, "b1", false)}, Weight: 40}
	if got, want := m.affinity("orders/1"), 14.73609553; math.Abs(got-want) > 1e-6 {
		t.Errorf("got %v, want %v: an upgrade would move sticky keys", got, want)
	}
}
