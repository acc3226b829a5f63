package retained

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// When a forward is removed, its topics keep their values. So those that are stored under an old name have to move
// to the new one, and the displaced ones are set apart. If that forward comes back and is then undone, or gets another
// to, they all return to the names that they were published under.
//
// Values move before the change is made, from one name of a topic to another. So nobody can tell, and a crash
// leaves nothing to finish: the forward is then still in force.

// A Step runs one batch of work while nobody else holds RulesLock or is InOrder, and returns once that is stored.
type Step func(work func()) error

// A departure is the forwards that a change takes away.
type departure struct {
	rules *virtualtopic.Table // with them in force
	// reverted says of each, by number, whether it is undone or gets another to. The others are removed.
	reverted            map[uint64]bool
	anyRemoved, anyBack bool
	filters             []string // their old names
}

func newDeparture(rules *virtualtopic.Table, change virtualtopic.Change, isUndo bool) departure {
	d := departure{rules: rules, reverted: map[uint64]bool{}}
	gone, _ := change.Forwards()
	for _, rule := range gone {
		d.reverted[rule.Number], d.filters = false, append(d.filters, rule.Filter())
	}
	reverted := change.Reverted(isUndo)
	for _, rule := range reverted {
		d.reverted[rule.Number] = true
	}
	d.anyRemoved, d.anyBack = len(reverted) < len(gone), len(reverted) > 0
	return d
}

// firstOnTheWay returns the first of the forwards that takes a name further, or nil.
func (d departure) firstOnTheWay(name string) (first *virtualtopic.Rule) {
	d.rules.Follow(name, func(rule *virtualtopic.Rule, _, _ string) {
		if _, departs := d.reverted[rule.Number]; departs && first == nil {
			first = rule
		}
	})
	return first
}

// removedOnTheWay returns that forward only if it is removed.
func (d departure) removedOnTheWay(name string) *virtualtopic.Rule {
	if rule := d.firstOnTheWay(name); rule != nil && !d.reverted[rule.Number] {
		return rule
	}
	return nil
}

// A placement is where a value has to be for the change. to is nil if it is deleted.
type placement struct{ from, to *Value }

// place says where the values of one topic have to be. The first is the topic's own.
func (d departure) place(r *reader, names []string, values []*Value) (placements []placement) {
	if len(values) == 0 {
		return nil
	}
	if d.anyBack {
		for _, name := range names {
			if apart := r.get(r.view.Displaced(), name); apart != nil && apart.Stamp < values[0].Stamp && d.isInForce(apart.DisplacedBy, names) {
				values = append(values, apart)
			}
		}
		slices.Reverse(oldestFirst(values))
	}
	var homes []string
	var overActual *virtualtopic.Rule // the removal that takes the topic's value to its actual name
	for i, value := range values {
		home := d.homeOf(value, names)
		if slices.Contains(homes, home) { // a newer one was published under the same name
			placements = append(placements, placement{from: value})
			continue
		}
		homes = append(homes, home)
		to := *value
		to.Name, to.PublishedAs, to.MovedBy, to.DisplacedBy = home, home, 0, 0
		switch removed := d.removedOnTheWay(home); {
		case removed != nil && i == 0:
			to.Name, to.MovedBy, overActual = names[0], removed.Lineage, removed
		case removed != nil:
			to.DisplacedBy = removed.Lineage
		case home == names[0] && overActual != nil:
			to.DisplacedBy = overActual.Lineage
		}
		placements = append(placements, placement{value, &to})
	}
	return placements
}

// homeOf is the name that an undo gives a value back to. One that a removal has moved belongs where it is, until that forward comes back.
func (d departure) homeOf(value *Value, names []string) string {
	if slices.Contains(names, value.PublishedAs) && (value.MovedBy == 0 || d.isInForce(value.MovedBy, names)) {
		return value.PublishedAs
	}
	return value.Name
}

// isInForce reports whether a forward of some lineage joins the names of a topic.
func (d departure) isInForce(lineage uint64, names []string) bool {
	return slices.ContainsFunc(names[1:], func(name string) bool { return d.rules.ForwardFor(name).Lineage == lineage })
}

// stays is false for a value that a removal moves to where an earlier one has left it, since the programs may have changed.
func (p placement) stays() bool {
	return p.to != nil && p.to.MovedBy == 0 && p.to.Name == p.from.Name && p.to.DisplacedBy == p.from.DisplacedBy
}

// A Move readies the values for a change that takes forwards away.
type Move struct {
	departure
	values *Values
}

// NewMove returns nil unless a change, which is not yet in force, takes forwards away.
func (v *Values) NewMove(change virtualtopic.Change, isUndo bool) *Move {
	if d := newDeparture(v.o.Rules, change, isUndo); len(d.filters) > 0 {
		return &Move{d, v}
	}
	return nil
}

// Run returns once every value is where the change needs it. Values that are set from then on go there too, until
// EndMove, which is due even if Run fails. No forward may change meanwhile.
func (m *Move) Run(step Step) error {
	v := m.values
	var names []string
	if err := step(func() { v.move, names = m, v.allNames(m.filters) }); err != nil {
		return err
	}
	totals := v.o.Store.RetainedTotals()
	r := v.newReader()
	defer r.close()
	moveBatch := func(batch []*Value) error {
		var err error
		stepErr := step(func() {
			now := v.newReader()
			defer now.close()
			v.o.Store.BeginAtomic()
			defer v.o.Store.EndAtomic()
			seen, moved := map[string]bool{}, false
			for _, value := range batch {
				if topic := m.rules.Names(value.Name); !seen[topic[0]] {
					seen[topic[0]], moved = true, m.store(now, m.place(now, topic, now.values(topic))) || moved
				}
			}
			if err = now.err; moved {
				v.noteMove(names)
			}
		})
		return cmp.Or(err, stepErr)
	}
	if m.anyRemoved || totals.Moved > 0 {
		r.err = v.eachPage(r, r.view, newCursor(names), func(value *Value) bool {
			if value.PublishedAs != value.Name {
				return m.homeOf(value, m.rules.Names(value.Name)) != value.Name || m.removedOnTheWay(value.Name) != nil
			}
			return m.anyRemoved && m.removedOnTheWay(value.Name) != nil
		}, moveBatch)
	}
	if m.anyBack && totals.Displaced > 0 {
		r.err = v.eachPage(r, r.view.Displaced(), newCursor(names), func(*Value) bool { return true }, moveBatch)
	}
	return r.err
}

// EndMove ends the Move, if there is one. It is called as the work of a Step is, and in the same step that puts the change in force.
func (v *Values) EndMove() {
	v.move = nil
	for _, s := range v.listStreams() {
		s.mu.Lock()
		if s.moved {
			s.letGo()
		}
		s.mu.Unlock()
	}
}

// store carries out the placements of one topic, and reports whether any value has moved.
func (m *Move) store(r *reader, placements []placement) (moved bool) {
	placements = slices.DeleteFunc(placements, placement.stays)
	for _, p := range placements {
		if p.to != nil && r.readBody(p.to) {
			m.values.reshape(p.to, p.from)
		}
	}
	if r.err != nil {
		return false
	}
	store := m.values.o.Store
	for _, p := range placements {
		if p.from.DisplacedBy != 0 {
			store.DeleteDisplaced(p.from.Name)
		} else {
			store.DeleteRetained(p.from.Name)
		}
	}
	for _, p := range placements {
		if p.to != nil {
			store.SaveRetained(p.to)
		}
	}
	return len(placements) > 0
}

// save is that of Values, for a topic with several names that Run may have passed.
func (m *Move) save(value *Value, names []string) storage.Ticket {
	store := m.values.o.Store
	r := m.values.newReader()
	defer r.close()
	values := r.values(names)
	if len(values) > 0 {
		store.DeleteRetained(values[0].Name)
		values = values[1:]
	}
	placements := m.place(r, names, slices.Insert(values, 0, value))
	m.store(r, placements[1:])
	m.values.reshape(placements[0].to, value)
	return store.SaveRetained(placements[0].to)
}

// ExpireDisplaced deletes the values that have been set apart and have expired, or whose forward can no longer come back.
// lineages returns those of the rules that are in force or can. No Move runs meanwhile.
func (v *Values) ExpireDisplaced(lineages func() map[uint64]bool) error {
	if v.o.Store.RetainedTotals().Displaced == 0 {
		return nil
	}
	r := v.newReader()
	defer r.close()
	mayComeBack := lineages()
	isOver := func(value *Value) bool { return value.Expired() || !mayComeBack[value.DisplacedBy] }
	return v.eachPage(r, r.view.Displaced(), everyName(), isOver, func(batch []*Value) error {
		for _, value := range batch {
			v.o.Store.DeleteDisplaced(value.Name)
		}
		return v.o.Store.Wait(v.o.Store.Latest())
	})
}
