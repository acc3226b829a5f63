package control

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A listedDrop is a drop with its sort key, which later drops do not change.
type listedDrop struct {
	*message.Dropped
	nanos int64
	tie   uint64
}

var tieSeed = maphash.MakeSeed()

func newestDropFirst(a, b listedDrop) int {
	return cmp.Or(cmp.Compare(b.nanos, a.nanos), cmp.Compare(a.tie, b.tie))
}

func (s *Service) drops(l listing) (Reply, error) {
	var reasons []string
	for reason := range message.DropReasons {
		reasons = append(reasons, reason.String())
	}
	if err := cmp.Or(checkFilter("topic", l.Topic), checkAmong("reason", l.Reason, reasons...)); err != nil {
		return Reply{}, err
	}
	const cursor = "%d-%d"
	after := listedDrop{nanos: math.MaxInt64}
	if _, err := fmt.Sscanf(l.Cursor, cursor, &after.nanos, &after.tie); err != nil && l.Cursor != "" {
		return Reply{}, errCursor
	}
	client, onTopic := virtualtopic.Glob(message.ClipDropText(l.Client)), func(message.Dropped) bool { return true }
	if l.Topic != "" {
		onTopic = s.broker.Inspect.DropsUnder(l.Topic)
	}
	var drops []listedDrop
	search := l.search()
	for _, d := range s.broker.Inspect.Drops() {
		// A search must not find what the caller may not see.
		if l.Search != "" {
			if shown := s.broker.Inspect.DropFor(l.caller.Client, d); !search.Finds(d.Client, d.Topic, d.Actual, d.Rule, d.Reason, shown.Cause) {
				continue
			}
		}
		// The loss of a whole queue has no topic, and may be the answer for a client on any.
		if client(d.Client) && (l.Reason == "" || d.Reason == l.Reason) && (d.Topic == "" && l.Client != "" || onTopic(d)) {
			drops = append(drops, listedDrop{&d, d.Time.UnixNano(), maphash.Comparable(tieSeed, [...]string{d.Reason, d.Client, d.Topic, d.Actual})})
		}
	}
	found := page.Of(drops, l.limit, func(d listedDrop) bool { return newestDropFirst(after, d) < 0 }, newestDropFirst)
	reply := replyWith(found, func(last listedDrop) string { return fmt.Sprintf(cursor, last.nanos, last.tie) })
	reply.Drops = page.Map(found, func(d listedDrop) message.Dropped { return s.broker.Inspect.DropFor(l.caller.Client, *d.Dropped) }).Items
	return reply, nil
}
