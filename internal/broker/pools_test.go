package broker

import (
	"math"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// splitToOne makes a split of the topic t whose only member is a.
func splitToOne(t *testing.T, b *Broker) *pool {
	change, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Split, Owner: virtualtopic.ByOperator, Topic: "t", Weights: map[string]float64{"a": 1}})
	st.Must(t, err)
	p, _ := b.backlogOf(change.Made[0])
	return p
}

// A blocked link has a socket that takes nothing more.
type blocked struct{ sink }

func (blocked) Send(*message.Envelope, *message.Message, uint16, bool, *session.Flusher) session.Outcome {
	return session.Busy
}

func TestWhatAMemberWasNeverSentGoesBackOrIsCounted(t *testing.T) {
	b, _ := start(t, t.TempDir())
	p := splitToOne(t, b)
	c, err := b.Connect(ConnectRequest{ClientID: "publisher", MaxUnreleased: 10}, sink{})
	st.Must(t, err)
	for i, qos := range []message.QoS{0, 2, 0, 1, 2} {
		_, err := c.Publish(&message.Publish{Name: []byte("t"), PacketID: uint16(i + 1), Message: message.Message{QoS: qos}})
		st.Must(t, err)
	}
	member, err := b.Connect(ConnectRequest{ClientID: "a", ReceiveMaximum: 10}, blocked{})
	st.Must(t, err)
	member.Start()
	st.Must(t, member.Subscribe([]message.Subscription{{Filter: "t", QoS: message.ExactlyOnce}}, nil, func(SubAck) {}))
	st.Eventually(t, "those above QoS 0 have packet IDs", func() bool { return member.resident.Unacknowledged() == 3 })

	member.Close(Disconnect{})
	st.Equal(t, "counts", p.Counters.Counts(), message.Counts{Accepted: 5, Waiting: 4, Dropped: 1})
	st.Equal(t, "backlog", p.Backlog(), 4)
}

func TestAMemberThatLeavesWhileItsSplitIsRetiredKeepsItsShare(t *testing.T) {
	const count = 50 // more than the member's window
	b, _ := start(t, t.TempDir())
	p, member, c := splitToOne(t, b), connect(t, b, "a"), connect(t, b, "publisher")
	st.Must(t, member.Subscribe([]message.Subscription{{Filter: "t", QoS: message.AtLeastOnce}}, nil, func(SubAck) {}))
	for range count {
		publish(t, c, "t")
	}
	st.Equal(t, "the pool is idle", p.closeIfIdle(), true)
	member.Close(Disconnect{})
	b.endPool(p, message.DropDiscarded)
	st.Equal(t, "queued", member.resident.Queued(), count)
}

func TestAffinityNeverChanges(t *testing.T) {
	m := member{receiver: receiver{session: session.New(nil, 1, "b1", false)}, weight: 40}
	if got, want := m.affinity("orders/1"), 14.73609553; math.Abs(got-want) > 1e-6 {
		t.Errorf("got %v, want %v: an upgrade would move sticky keys", got, want)
	}
}
