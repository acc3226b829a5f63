package preview

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/virtualtopic"
)

// reshapedValues lists the values that the removal of forwards would store in another shape, and those that cannot take it.
// The rules in force are read with no lock, since no other change is made meanwhile.
func (e *examiner) reshapedValues() {
	var filters []string
	removed := map[*virtualtopic.Rule]bool{}
	gone, _ := e.change.Forwards()
	for _, rule := range gone {
		if !e.change.IsUndo && !e.goesOn[rule.Lineage] {
			removed[rule], filters = true, append(filters, rule.Filter())
		}
	}
	if len(filters) == 0 || e.change.Before == nil || !slices.ContainsFunc(e.change.Before.Unsorted(), isMappedForward) {
		return
	}
	var staying int
	e.someValues(filters, time.Now().Add(maxTrialTime), func(value *retained.Value) bool {
		var moves, maps bool
		e.change.Before.Follow(value.Name, func(rule *virtualtopic.Rule, _, _ string) { moves, maps = moves || removed[rule], maps || rule.Maps() })
		return moves && maps
	}, func(value *retained.Value) {
		actual := e.change.Before.Actual(value.Name)
		switch body, miss := e.change.Values.InShapeOf(value, actual); {
		case body != nil && len(body.Payload) > 0:
			e.addValue(TouchedValue{Topic: value.Name, To: actual, Effect: "is stored in the shape of that name; undo brings back the bytes that were published"})
		case miss != nil && e.router.Reader(e.change.Caller).May(actual):
			staying++
			e.addValue(TouchedValue{Topic: value.Name, Effect: "stays under the old name as it is, since " + miss.Cause})
		default:
			staying++
			e.addValue(TouchedValue{Topic: value.Name, Effect: "stays under the old name as it is, since map makes nothing of it"})
		}
	})
	if staying > 0 {
		e.Warn("retained values cannot take the shape of the new name, and would stay under the old one: %d", staying)
	}
}

func isMappedForward(rule *virtualtopic.Rule) bool {
	return rule.Kind == virtualtopic.Forward && rule.Maps()
}

// shapeNote says how the payload of a value that moves or returns would change, if it would.
func (e *examiner) shapeNote(o retained.Outcome) string {
	switch {
	case e.change.Before == nil:
	case o.TakenBack && e.change.Before.Topic(o.From, "").HasShapes():
		return " with the bytes that were published"
	case o.From != "" && e.change.After.Topic(o.To, o.From).ShapeOf(o.To) != nil:
		return ", and is mapped for the subscribers of that name"
	}
	return ""
}

// lostPrograms warns of a forward that stays, and would no longer map.
func (e *examiner) lostPrograms(rule *virtualtopic.Rule) {
	if old := e.change.Replaced(rule); old != nil && isMappedForward(old) && !rule.Maps() {
		e.Warn("%s would have no map, so both names would get each message and retained value as it was published", rule.Spec)
	}
}

// setAside says what would become of the messages that a rule with no backlog has set aside, if it is removed or replaced.
func (e *examiner) setAside(rule *virtualtopic.Rule, count int64) {
	effect := "is kept, and resend tries it with the new rule"
	switch {
	case e.goesOn[rule.Lineage] && !e.change.After.InPlaceOf(rule).Maps():
		effect = "is kept, but the rule would have no program for resend to try; aside lists or deletes it"
	case e.goesOn[rule.Lineage]:
	case e.Discard > 0:
		effect = "is deleted"
		e.Warn("the messages that %s has set aside would be deleted: %d", rule, count)
	default:
		effect = "must be resent or discarded first"
		e.Warn("%s has set aside %d messages, so removing it needs a discard of at least that many", rule, count)
	}
	e.AddQueue("set aside by "+rule.ID(), count, effect)
}
