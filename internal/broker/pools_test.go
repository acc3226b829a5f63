package broker

import (
	"math"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAMemberThatLeavesWhileItsSplitIsRetiredKeepsItsShare(t *testing.T) {
	const count = 50 // more than the member's window
	b, _ := start(t, t.TempDir())
	change, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Split, Owner: virtualtopic.ByOperator, Topic: "t", Weights: map[string]float64{"a": 1}})
	st.Must(t, err)
	member, c := connect(t, b, "a"), connect(t, b, "publisher")
	st.Must(t, member.Subscribe([]message.Subscription{{Filter: "t", QoS: message.AtLeastOnce}}, nil, func(Grant) {}))
	for range count {
		publish(t, c, "t")
	}
	p, _ := b.backlogOf(change.Made[0])
	st.Equal(t, "the pool is idle", p.closeIfIdle(), true)
	member.Close(Goodbye{})
	b.endPool(p, message.DropDiscarded)
	st.Equal(t, "queued", member.resident.Queued(), count)
}

func TestAffinityNeverChanges(t *testing.T) {
	m := member{receiver: receiver{session: session.New(nil, 1, "b1", false)}, weight: 40}
	if got, want := m.affinity("orders/1"), 14.73609553; math.Abs(got-want) > 1e-6 {
		t.Errorf("got %v, want %v: an upgrade would move sticky keys", got, want)
	}
}
