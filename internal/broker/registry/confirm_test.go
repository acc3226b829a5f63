package registry_test

import (
	"errors"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func connOnNode(id string, will *message.Will) *registry.Conn {
	c := newConn("", 60, will)
	c.ConnectionID, c.Confirmation = id, new(registry.Confirmation)
	return c
}

func wantAsked(t *testing.T, reg *registry.Registry, c *registry.Conn) *registry.Conn {
	t.Helper()
	_, err := reg.Connect(c, noOtherUser)
	if !errors.As(err, &c.Confirmation) {
		t.Fatalf("%s was not asked to confirm, and got %v", c.ConnectionID, err)
	}
	return c
}

func TestALateConnectDoesNotReplaceTheConnectionThatFollowedIt(t *testing.T) {
	t.Parallel()
	reg, _, _ := start(t)
	first := connect(t, reg, connOnNode("first", nil))
	late := wantAsked(t, reg, connOnNode("late", nil))
	st.Equal(t, "the first is evicted", first.IsEvicted(), false)

	// The confirmation can be late too.
	next := connect(t, reg, wantAsked(t, reg, connOnNode("next", nil)))
	wantAsked(t, reg, late)
	st.Equal(t, "those evicted", []bool{first.IsEvicted(), next.IsEvicted()}, []bool{true, false})
}

func TestAConnectThatIsSentAgainDoesNotPublishItsOwnWill(t *testing.T) {
	t.Parallel()
	reg, _, wills := start(t)
	connect(t, reg, connOnNode("same", &message.Will{Topic: "first sending"}))
	again := connect(t, reg, wantAsked(t, reg, connOnNode("same", &message.Will{Topic: "second sending"})))
	reg.Disconnect(again, false, nil, "")
	st.Equal(t, "the first will", <-wills, "second sending")
}
