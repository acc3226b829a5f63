package preview

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Retained values are read from the disk, so they are tried on the copy of the table, while routing goes on.

// sentValues lists the values that a new proxy, bridge or subscribe rule sends somewhere.
func (e *examiner) sentValues(rule *virtualtopic.Rule) {
	after, carried := e.change.After, "is carried to "+rule.Remote
	if rule.When != "" {
		carried += " if it passes the condition"
	}
	e.warnIfUnread(e.change.Values.Each(after.AllNames(rule.Filter()), func(value *retained.Value, _ []string) bool {
		names := after.Names(value.Name)
		if e.effort++; !rule.Kind.HasRemote() {
			if slices.ContainsFunc(names, rule.Matches) {
				e.addValue(TouchedValue{Topic: names[0], Effect: "is sent to the rule's clients that it is new to"})
			}
		} else if there, ok := after.NameAt(rule, names); ok {
			e.addValue(TouchedValue{Topic: names[0], To: there, Effect: carried})
		}
		return false
	}, nil))
}

// movedValues lists the values that the change gives to another topic or brings back, with those in a clash first, and counts the clashes.
func (e *examiner) movedValues() {
	var others []TouchedValue
	e.warnIfUnread(e.change.Values.Outcomes(e.change.Change, e.change.IsUndo, func(o retained.Outcome) {
		if o.Loses {
			e.RetainedClashes++
		}
		touched := TouchedValue{Topic: cmp.Or(o.From, o.To), To: o.To, Effect: "moves", Clash: o.Clash}
		switch {
		case o.From == o.To:
			return
		case o.From == "":
			touched.To, touched.Effect = "", "comes back"
		case o.TakenBack && e.change.IsUndo:
			touched.Effect = "returns"
		}
		switch touched.Effect += e.shapeNote(o); {
		case o.Loses:
			touched.Effect = "is displaced, since the value there is newer"
		case o.Clash:
			touched.Effect += ", over an older value"
		default:
			e.RetainedCount++
			addOnce(&others, touched)
			return
		}
		e.addValue(touched)
	}))
	for _, touched := range others {
		addOnce(&e.Retained, touched)
	}
	if e.RetainedClashes > 0 {
		e.Warn("retained values would be displaced by newer ones, until an undo: %d", e.RetainedClashes)
	}
}

func (e *examiner) warnIfUnread(err error) {
	if err != nil {
		e.Warn("not all retained values could be read: %v", err)
	}
}
