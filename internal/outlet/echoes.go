package outlet

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// maxEchoes is well above the 1,000 messages that Mosquitto queues for a subscriber.
	maxEchoes = 4096
	// EchoTimeout is how long an echo is expected. One that comes later is taken for a new message.
	EchoTimeout = 30 * time.Second
)

// Digest stands for a topic and a payload. It is stored, so it must never change. It is never zero.
func Digest(topic string, payload []byte) uint64 {
	return max(31*xxhash.Sum64String(topic)+xxhash.Sum64(payload), 1)
}

// Echoes are the messages that were sent to a remote and are expected back. Each accounts for one message that
// comes, so another client's message with the same bytes is not lost: if it comes first, the echo stands in for it.
// The zero value expects none. It has no lock.
type Echoes struct {
	digests []uint64 // oldest first
	sent    []time.Time
}

// Expect adds one, and forgets the oldest if there are too many.
func (e *Echoes) Expect(digest uint64, sent time.Time) {
	if len(e.digests) == maxEchoes {
		e.digests, e.sent = e.digests[1:], e.sent[1:]
	}
	e.digests, e.sent = append(e.digests, digest), append(e.sent, sent)
}

// Take reports whether a message was expected, and then expects it once less.
func (e *Echoes) Take(digest uint64) bool {
	at := slices.Index(e.digests, digest)
	if at >= 0 {
		e.digests, e.sent = slices.Delete(e.digests, at, at+1), slices.Delete(e.sent, at, at+1)
	}
	return at >= 0
}

// ForgetOld gives up on those that were sent more than EchoTimeout ago, and reports whether there were any.
func (e *Echoes) ForgetOld(now time.Time) bool {
	old, _ := slices.BinarySearchFunc(e.sent, now.Add(-EchoTimeout), time.Time.Compare)
	e.digests, e.sent = e.digests[old:], e.sent[old:]
	return old > 0
}

// Digests returns a copy of those that are expected, oldest first.
func (e *Echoes) Digests() []uint64 { return slices.Clone(e.digests) }

// IsEmpty reports whether none is expected.
func (e *Echoes) IsEmpty() bool { return len(e.digests) == 0 }
