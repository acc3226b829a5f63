package preview

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/virtualtopic"
)

// reshapedValues lists the values that the removal of forwards would store in another shape, and those that cannot take it.
func (e *examiner) reshapedValues() {
	var filters []string
	removed := map[*virtualtopic.Rule]bool{}
	gone, _ := e.change.Forwards()
	for _, rule := range gone {
		if !e.change.IsUndo && !e.goesOn[rule.Lineage] {
			removed[rule], filters = true, append(filters, rule.Filter())
		}
	}
	if len(filters) == 0 || !slices.ContainsFunc(e.router.AllRules(), isMappedForward) {
		return
	}
	var staying int
	e.someValues(filters, time.Now().Add(maxTrialTime), func(value *retained.Value) bool {
		var moves, maps bool
		e.followNow(value.Name, func(rule *virtualtopic.Rule) { moves, maps = moves || removed[rule], maps || rule.Maps() })
		return moves && maps
	}, func(value *retained.Value) {
		actual := e.router.Names(value.Name)[0]
		if body, _ := e.change.Values.InShapeOf(value, actual); body != nil && len(body.Payload) > 0 {
			e.addValue(TouchedValue{Topic: value.Name, To: actual, Effect: "is stored in the shape of that name; undo brings back the bytes that were published"})
		} else {
			staying++
			e.addValue(TouchedValue{Topic: value.Name, Effect: "stays under the old name as it is, since map makes nothing of it"})
		}
	})
	if staying > 0 {
		e.Warn("retained values cannot take the shape of the new name, and would stay under the old one: %d", staying)
	}
}

// followNow visits the forwards in force that lead from a name to its actual topic.
func (e *examiner) followNow(name string, visit func(*virtualtopic.Rule)) {
	e.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		table.Follow(name, func(rule *virtualtopic.Rule, _, _ string) { visit(rule) })
	})
}

func isMappedForward(rule *virtualtopic.Rule) bool {
	return rule.Kind == virtualtopic.Forward && rule.Maps()
}

// shapeNote says how the payload of a value that moves or returns would change, if it would.
func (e *examiner) shapeNote(o retained.Outcome) string {
	var wasMapped bool
	if o.TakenBack {
		e.followNow(o.To, func(rule *virtualtopic.Rule) { wasMapped = wasMapped || rule.Maps() })
	}
	switch {
	case wasMapped:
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
