package registry

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// replyTime is how long a connection that has ended its own login gets to read the reply.
const replyTime = 500 * time.Millisecond

// EvictAfterReply is Evict for the effect of a command. The client that has given it first gets its reply.
func (r *Registry) EvictAfterReply(c *Conn, callerID string, why *message.Refusal) {
	if c.ID == callerID {
		time.AfterFunc(replyTime, func() { r.Evict(c, why) })
	} else {
		r.Evict(c, why)
	}
}
