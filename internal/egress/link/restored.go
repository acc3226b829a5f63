package link

import (
	"maps"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

// A restoredValue is an existing local retained value that was sent to the remote. Local subscribers have had
// it already, so its echo is not delivered to them as a new message.
type restoredValue struct {
	digest uint64
	source *outletHandle
	sent   time.Time
}

func (s *session) noteRestored(out *outgoing) {
	if out.ExistingRetained {
		s.link.restored[out.topic] = restoredValue{out.digest, out.stream.source, time.Now()}
	}
}

// isRestoredEcho reports whether a live message is the echo of a restoredValue.
func (s *session) isRestoredEcho(a *inboundMessage) bool {
	v, ok := s.link.restored[a.Topic]
	return ok && !v.source.closed() && v.digest == outlet.Digest(a.Topic, a.Payload)
}

// forgetOldRestored stops waiting for echoes that do not come, as when the login may only write.
func (s *session) forgetOldRestored() {
	if len(s.inbox) == 0 && !s.behind {
		maps.DeleteFunc(s.link.restored, func(_ string, v restoredValue) bool { return time.Since(v.sent) > writeHistory })
	}
}
