package broker

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A controlFunc stands for every command.
type controlFunc func(Caller) error

func (f controlFunc) Control(caller Caller, _ string, _ []byte, _ error) ([]byte, error) {
	return []byte("{}"), f(caller)
}

func sendCommand(c *Client) (Receipt, error) {
	c.request.MaxUnreleased = 1
	return c.Publish(&message.Publish{Name: []byte("$ctrl/any"), PacketID: 7, Message: message.Message{QoS: message.ExactlyOnce}})
}

func makeCopy(b *Broker, caller Caller) error {
	spec := virtualtopic.Spec{Kind: virtualtopic.Copy, Owner: virtualtopic.ByOperator, From: "a", To: []string{"b"}}
	_, err := b.ChangeRules(Order{Caller: caller}, nil, []virtualtopic.Spec{spec})
	return err
}

func TestAQoS2CommandRunsOnceWhenItsClientReconnectsMeanwhile(t *testing.T) {
	b, _ := start(t, t.TempDir())
	var runs atomic.Int32
	resent := make(chan error)
	b.controller = controlFunc(func(Caller) error {
		if runs.Add(1) == 1 {
			again := connect(t, b, "operator")
			go func() {
				_, err := sendCommand(again)
				resent <- err
			}()
		}
		return nil
	})
	if _, err := sendCommand(connect(t, b, "operator")); !errors.Is(err, errEvicted) {
		t.Errorf("the old connection got %v", err)
	}
	st.Must(t, <-resent)
	st.Equal(t, "runs", runs.Load(), 1)
}

// The store ends with the commit of the change, as it does at a crash or under a new leader.
func TestAQoS2CommandIsStoredWithItsPacketID(t *testing.T) {
	for name, change := range map[string]func(*Broker, Caller) error{
		"rule": makeCopy,
		"kick": func(b *Broker, caller Caller) error {
			_, _, err := b.Kick(Order{Caller: caller}, KickTarget{Client: "device"})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			b, stop := start(t, dir)
			connect(t, b, "device")
			b.controller = controlFunc(func(caller Caller) error {
				defer stop()
				st.Must(t, change(b, caller))
				return nil
			})
			if _, err := sendCommand(connect(t, b, "operator")); err == nil {
				t.Fatal("the command was acknowledged")
			}

			b, _ = start(t, dir)
			b.controller = controlFunc(func(Caller) error { return errors.New("it has run again") })
			receipt, err := sendCommand(connect(t, b, "operator"))
			st.Must(t, err)
			st.Equal(t, "the refusal", receipt.Cause, "")
		})
	}
}

// A failing PUBREC frees the packet ID for the client, so it must be free in the broker exactly then.
func TestAQoS2CommandIsRefusedOnlyIfItChangedNothing(t *testing.T) {
	b, _ := start(t, t.TempDir())
	c := connect(t, b, "operator")
	for _, changes := range []bool{false, true} {
		b.controller = controlFunc(func(caller Caller) error {
			if changes {
				st.Must(t, makeCopy(b, caller))
			}
			return errors.New("the last step failed")
		})
		receipt, err := sendCommand(c)
		st.Must(t, err)
		taken, _ := c.resident.AwaitingPubrel(7)
		st.Equal(t, "refused", receipt.Code.Failed(), !changes)
		st.Equal(t, "the packet ID is taken", taken, changes)
	}
}
