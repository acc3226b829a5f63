package push

import (
	"slices"

	"github.com/vtmq/vtmq/internal/egress/retry"
)

// maxBatchBytes bounds a batch of several messages. It is well under the 1 MB that Kafka and many HTTP servers take by default.
const maxBatchBytes = 512 << 10

// A lane sends its messages in order, with one attempt under way at most. A push has as many as its concurrency.
type lane struct {
	// batches have been tried, or are halves of one that has. They keep their members, so that a retry is the same request.
	batches [][]*Message
	waiting []*Message
	// load counts the messages in both.
	load int
	busy bool

	// failure is that of the last attempt, or nil.
	failure error
	backoff retry.Backoff
	// recovered ends a backoff early: another push has found that the URL works again.
	recovered chan struct{}
}

// nextBatch returns the messages to try now. There must be some.
func (l *lane) nextBatch(most int) []*Message {
	if len(l.batches) == 0 {
		count := 1
		for size := sizeOf(l.waiting[0]); count < min(most, len(l.waiting)); count++ {
			if size += sizeOf(l.waiting[count]); size > maxBatchBytes {
				break
			}
		}
		l.batches = append(l.batches, slices.Clone(l.waiting[:count]))
		clear(l.waiting[:count])
		l.waiting = l.waiting[count:]
	}
	return l.batches[0]
}

// replaceBatch puts parts in the place of the batch that was tried.
func (l *lane) replaceBatch(parts ...[]*Message) {
	l.batches = slices.Replace(l.batches, 0, 1, slices.DeleteFunc(parts, func(part []*Message) bool { return len(part) == 0 })...)
}

func sizeOf(m *Message) int { return len(m.Name) + m.Size() }
