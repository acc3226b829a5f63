package preview

import (
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A rule is tried on the newest recorded messages, and on some from all over the time before those.
const newestTried, olderTried = 300, 200

// tryRecorded tries the new rules on some recorded messages of one rule's topics, which the caller may read.
func (t *trials) tryRecorded(rule *virtualtopic.Rule, caller virtualtopic.Client, until time.Time) {
	q := replay.Query{Who: caller, Filter: rule.Filter(), Span: virtualtopic.Span{End: math.MaxInt64}, Pick: replay.Newest, Limit: newestTried}
	for round := 0; round < 2 && q.End != 0 && time.Now().Before(until); round++ {
		found, _ := t.change.Replays.Find(q) // it fails if nothing records the topics
		for _, m := range found.Messages {
			t.try(&routing.Recent{Message: m.Message, Publisher: m.Publisher, Name: m.Name, Topic: m.Name, Time: time.UnixMilli(m.UnixMilli)}, fromRecording)
		}
		q.Span, q.Pick, q.Limit = found.Rest, replay.Spread, olderTried
	}
}

// recordedOldName warns of the record rules that the removal of a forward would part from one of its names.
func (e *examiner) recordedOldName(forward *virtualtopic.Rule) {
	var rules []*virtualtopic.Rule
	e.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		_, rules = table.Recorded(virtualtopic.Client{}, forward.Filter())
	})
	for _, rule := range rules {
		e.Warn("what %s has recorded under %s could no longer be replayed under %s", rule, forward.From, forward.To[0])
		if !rule.Draining && !rule.Mentions(forward.Targets()[0]) {
			e.Warn("%s would no longer record what is published on %s", rule, forward.To[0])
		}
	}
}

// recording says what would become of the messages of a record rule that is removed or replaced.
func (e *examiner) recording(rule *virtualtopic.Rule, count int64) {
	effect := "is kept by the new rule"
	switch has := e.router.Backlog(rule).Recording.Summary(); {
	case e.goesOn[rule.Lineage]:
		next := e.change.After.InPlaceOf(rule).Retention
		if time.Since(time.Unix(0, has.Oldest)) > next.Duration() && next.Duration() < rule.Retention.Duration() {
			e.Warn("the messages of %s that are older than %s would be deleted", rule.ID(), next.Keep)
		}
		if next.MaxSize > 0 && has.Bytes > next.MaxSize {
			e.Warn("%s holds %s, so its oldest messages would be deleted", rule.ID(), humanize.Bytes(uint64(has.Bytes)))
		}
	case e.Discard > 0:
		effect = "is deleted"
		e.Warn("the messages that %s has recorded would be deleted: %d", rule, count)
	default:
		effect = "can be replayed until it has aged out"
		e.Warn("the %d messages that %s has recorded would stay on the disk until they have aged out, unless discard deletes them", count, rule.ID())
	}
	e.AddQueue("recorded by "+rule.ID(), count, effect)
}
