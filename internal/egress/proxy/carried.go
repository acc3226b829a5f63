package proxy

import (
	"maps"
	"time"
)

// A carriedValue is a retained value that was sent to the remote though nobody had just
// published it. Local subscribers have had it, so its echo is not news to them.
type carriedValue struct {
	echo echo
	lane *lane
	sent time.Time
}

func (s *session) noteCarried(p *parcel) {
	if p.Carried {
		s.link.carried[p.topic] = carriedValue{echoOf(p.topic, p.Payload), p.stream.lane, time.Now()}
	}
}

// isCarried reports whether a live message is the echo of such a value.
func (s *session) isCarried(a *arrival) bool {
	v, ok := s.link.carried[a.Topic]
	return ok && !v.lane.closed() && v.echo == echoOf(a.Topic, a.Payload)
}

// forgetOldCarried gives up the echoes that do not come, as when the login may only write.
func (s *session) forgetOldCarried() {
	if len(s.inbox) == 0 && !s.behind {
		maps.DeleteFunc(s.link.carried, func(_ string, v carriedValue) bool { return time.Since(v.sent) > writeMemory })
	}
}
