package retained

import (
	"slices"

	"github.com/vtmq/vtmq/virtualtopic"
)

// An Outcome is what a change of forwards would do to one value.
type Outcome struct {
	// From is the actual topic whose value it is. It is empty for one that is displaced, and would come back.
	From string
	// To is the actual topic that it would be a value of.
	To string
	// TakenBack is set if a forward that has brought it to From would be undone, or get another to.
	TakenBack bool
	// Clash is set if another topic's value would be on To as well, and Loses if one there is newer.
	Clash, Loses bool
}

// Outcomes visits the values that a change would give to another topic, displace or bring back. It changes nothing.
// The change was prepared on a copy of the table, and no other is made meanwhile.
func (v *Values) Outcomes(change virtualtopic.Change, isUndo bool, visit func(Outcome)) error {
	before, after, d := v.o.Rules, change.After, newDeparture(v.o.Rules, change, isUndo)
	var filters []string
	for _, filter := range slices.Concat(d.filters, after.AffectedFilters(change)) {
		filters = append(append(filters, before.AllNames(filter)...), after.AllNames(filter)...)
	}
	r := v.newReader()
	defer r.close()

	// A fate is where a value ends up. Its To is empty if it is set apart or deleted.
	type fate struct {
		Outcome
		value *Value
	}
	// fates has those of all values of the topic that has some names. known is one of them, or nil.
	fates := func(names []string, known *Value) (fates []fate) {
		values := []*Value{known}
		if len(names) > 1 || known == nil {
			values = r.values(names)
		}
		for i, p := range d.place(r, names, values) {
			f := fate{value: p.from}
			if i == 0 {
				f.From = names[0]
			}
			if p.to != nil && p.to.DisplacedBy == 0 {
				f.To, f.TakenBack = after.Actual(p.to.Name), d.anyBack && d.firstOnTheWay(p.to.Name) != nil
			}
			fates = append(fates, f)
		}
		return fates
	}
	look := func(value *Value) bool {
		names := before.Names(value.Name)
		all := fates(names, value)
		if len(all) == 0 || all[0].value.Name != value.Name { // each topic is looked at once, when its own value comes
			return false
		}
		for _, own := range all {
			if own.To == "" || own.value.Expired() {
				continue
			}
			rivals := slices.Clone(all)
			for _, name := range after.Names(own.To) {
				if !slices.Contains(names, name) {
					rivals = append(rivals, fates(before.Names(name), nil)...)
				}
			}
			for _, rival := range rivals {
				if rival.To == own.To && rival.value.Stamp != own.value.Stamp {
					own.Loses = own.Loses || rival.value.Stamp > own.value.Stamp
					own.Clash = own.Clash || own.Loses || rival.From != ""
				}
			}
			if own.From != "" && (own.From != own.To || own.Loses) || own.From == "" && !own.Loses {
				visit(own.Outcome)
			}
		}
		return false
	}
	return v.eachPage(r, r.view, newCursor(filters), look, nil)
}
