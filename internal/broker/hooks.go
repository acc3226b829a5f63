package broker

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Hooks is what the broker must do for the hooks of an embedding program. All their other work is done at the edge.
type Hooks struct {
	// Will, if not nil, may change or refuse a will that is due, and WillSent is told once it is published.
	// Sessions cannot begin or end while they run, so they must not wait for the broker.
	Will     func(virtualtopic.Client, *message.Will) (*message.Will, error)
	WillSent func(virtualtopic.Client, *message.Will)
	// RelayOnly turns direct delivery off, because hooks must see every message.
	RelayOnly bool
	// EdgeACL is set if hooks decide on rights. They see only the name that a client publishes to, so the
	// broker refuses what would let a client get at other topics.
	EdgeACL bool
}

var errOwnBind = message.Refuse(message.NotAuthorized, "an ACL hook decides on rights here, so only an operator's bind can carry messages")

// checkCommand refuses the commands for all clients whose topics an ACL hook cannot check.
func (h *Hooks) checkCommand(command string) error {
	if h.EdgeACL && (command == string(virtualtopic.Bind) || command == "find") {
		return message.Refuse(message.NotAuthorized, "an ACL hook decides on rights here, so only an operator may run %s", command)
	}
	return nil
}

// reject counts and answers a publish that a hook has kept from being routed.
func (c *Client) reject(pl *plan, in *message.Publish) (receipt Receipt, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if repeat, err := c.isRepeat(in); repeat || err != nil {
		return Receipt{Ticket: c.broker.store.Latest()}, err
	}
	if in.Refusal.Code.Failed() {
		return c.refuse(pl, in.Refusal, dropFor(in.Refusal)), nil
	}
	c.dropPlanned(message.DropFiltered, pl)
	if in.QoS == message.ExactlyOnce && c.broker.store.Full() == nil {
		receipt.Ticket = c.resident.SavePacketID(in.PacketID)
	}
	return receipt, nil
}
