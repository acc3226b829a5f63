package broker_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func sendCommand(c *brokertest.Client) (broker.Receipt, error) {
	return c.Publish(&message.Publish{Name: []byte("$ctrl/any"), PacketID: 7, Message: message.Message{QoS: message.ExactlyOnce}})
}

func makeForward(b *brokertest.Broker, caller broker.Caller) error {
	_, err := b.Admin.ChangeRules(admin.Request{Caller: caller}, nil, []virtualtopic.Spec{brokertest.Forward("a", "b")})
	return err
}

func TestAQoS2CommandRunsOnceWhenItsClientReconnectsMeanwhile(t *testing.T) {
	b := brokertest.Start(t)
	var runs atomic.Int32
	resent := make(chan error)
	b.OnCommand = func(broker.Caller) error {
		if runs.Add(1) == 1 {
			again := b.Connect("operator")
			go func() {
				_, err := sendCommand(again)
				resent <- err
			}()
		}
		return nil
	}
	if _, err := sendCommand(b.Connect("operator")); !errors.Is(err, registry.ErrEvicted) {
		t.Errorf("the old connection got %v", err)
	}
	st.Must(t, <-resent)
	st.Equal(t, "runs", runs.Load(), 1)
}

// The store ends with the commit of the change, as it does at a crash or under a new leader.
func TestAQoS2CommandIsStoredWithItsPacketID(t *testing.T) {
	for name, change := range map[string]func(*brokertest.Broker, broker.Caller) error{
		"rule": makeForward,
		"kick": func(b *brokertest.Broker, caller broker.Caller) error {
			_, _, err := b.Admin.Kick(admin.Request{Caller: caller}, admin.KickTarget{Client: "device"})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := brokertest.Start(t)
			b.Connect("device")
			b.OnCommand = func(caller broker.Caller) error {
				defer b.Stop()
				st.Must(t, change(b, caller))
				return nil
			}
			if _, err := sendCommand(b.Connect("operator")); err == nil {
				t.Fatal("the command was acknowledged")
			}

			b = b.Restart()
			b.OnCommand = func(broker.Caller) error { return errors.New("it has run again") }
			receipt, err := sendCommand(b.Connect("operator"))
			st.Must(t, err)
			st.Equal(t, "the refusal", receipt.Cause, "")
		})
	}
}

// A failing PUBREC frees the packet ID for the client, so it must be free in the broker exactly then.
func TestAQoS2CommandIsRefusedOnlyIfItChangedNothing(t *testing.T) {
	b := brokertest.Start(t)
	c := b.Connect("operator")
	for _, changes := range []bool{false, true} {
		b.OnCommand = func(caller broker.Caller) error {
			if changes {
				st.Must(t, makeForward(b, caller))
			}
			return errors.New("the last step failed")
		}
		receipt, err := sendCommand(c)
		st.Must(t, err)
		taken, _ := c.Session.AwaitingPubrel(7)
		st.Equal(t, "refused", receipt.Code.Failed(), !changes)
		st.Equal(t, "the packet ID is taken", taken, changes)
	}
}
