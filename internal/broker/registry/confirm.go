package registry

import "time"

// confirmWithin is more than a CONNECT can spend on its way from a node to the leader.
const confirmWithin = time.Minute

// A Confirmation keeps a late CONNECT from taking effect. A node that fails may leave one on its way while the client
// connects through another node, and the late one would close that connection, or discard its session.
//
// So Connect returns a Confirmation as its error where the session has had a recent connection. The node sends the CONNECT
// again with it, but only if the client still waits. That shows that the client has not gone on to make that connection.
type Confirmation struct {
	// Replaces tells that connection from the session's others. It is 0 in a node's first try.
	Replaces time.Duration `json:",omitempty"`
}

func (*Confirmation) Error() string { return "the client's node must confirm that it still waits" }

func (c *Confirmation) wasAskedFor() bool { return c != nil && c.Replaces != 0 }

// checkConfirmation is part of a step.
func (r *Registry) checkConfirmation(c *Conn) error {
	e := r.entries[c.ID]
	if c.Confirmation == nil || e == nil || e.attachedAt == 0 || e.attachedAt == c.Confirmation.Replaces ||
		time.Since(r.started)-e.attachedAt > confirmWithin {
		return nil
	}
	return &Confirmation{Replaces: e.attachedAt}
}
