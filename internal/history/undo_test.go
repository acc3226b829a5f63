package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// An operator makes random changes, as the broker would carry them out.
type operator struct {
	random *rand.Rand
	table  *vt.Table
	log    *Log
}

func (o *operator) pick(among ...string) string { return among[o.random.IntN(len(among))] }

func (o *operator) someSpec() vt.Spec {
	filter := func() string { return o.pick("a", "b", "c", "a/v2", "a/v3") + "/#" }
	spec := vt.Spec{Kind: vt.Kind(o.pick("forward", "forward", "forward", "copy", "bind", "subscribe", "subscribe", "split")), Owner: vt.ByOperator}
	switch spec.Kind {
	case vt.Split:
		spec.Topic, spec.Weights = filter(), map[string]float64{o.pick("w1", "w2"): 1}
	case vt.Subscribe:
		spec.Client, spec.Topic = "c", filter()
		spec.Settings = message.Settings{Name: o.pick("", "p", "q"), Parent: o.pick("", "", "p", "q")}
	case vt.Bind:
		spec.Client = "c"
		fallthrough
	default:
		spec.From, spec.To = filter(), []string{filter()}
	}
	return spec
}

func (o *operator) someEdit() (edit vt.Edit) {
	for range 1 + o.random.IntN(5)/2 {
		rules := slices.DeleteFunc(o.table.Rules(), func(r *vt.Rule) bool { return r.Draining })
		if len(rules) == 0 || o.random.IntN(4) > 0 {
			edit.Make = append(edit.Make, o.someSpec())
			continue
		}
		rule := rules[o.random.IntN(len(rules))]
		for _, gone := range append(o.table.Children(rule), rule) {
			if !slices.Contains(edit.Remove, gone) {
				edit.Remove = append(edit.Remove, gone)
			}
		}
	}
	return edit
}

func (o *operator) carryOut(edit vt.Edit, undoes uint64) error {
	edit.DrainBeforeRemoving()
	prepare := o.table.Prepare
	if o.random.IntN(2) == 0 {
		prepare = o.table.PrepareOnCopy
	}
	change, err := prepare(edit)
	if removed, added := Specs(change.Removed), Specs(change.Added); err == nil && len(removed)+len(added) > 0 {
		o.table.Apply(change)
		o.log.Add(&storage.Change{Removed: removed, Added: added, Undoes: undoes, Summary: fmt.Sprint(texts(removed), " to ", texts(added))})
	}
	return err
}

func (o *operator) undo(number uint64) error {
	found, err := o.log.Undo(number)
	if err != nil {
		return err
	}
	edit, err := found.Edit(o.table)
	if err != nil {
		return err
	}
	if err := o.carryOut(edit, found.Number); err != nil {
		return found.Explain(err)
	}
	return nil
}

func texts(specs []storage.NumberedSpec) (texts []string) {
	for _, spec := range specs {
		texts = append(texts, fmt.Sprint(Text(spec), " ", spec.Name, "<", spec.Parent))
	}
	return texts
}

func (o *operator) rules() string { return strings.Join(texts(Specs(o.table.Rules())), "\n") }

func (o *operator) story() (story string) {
	for _, e := range o.log.Entries() {
		story = fmt.Sprintln(e.Number, "undoes", e.Undoes, e.Summary) + story
	}
	return story
}

func eachOperator(t *testing.T, test func(*testing.T, *operator)) {
	for seed := range uint64(60) {
		o := &operator{rand.New(rand.NewPCG(seed, 0)), vt.NewTable(nil, 0), Open(new(fakeStore), nil)}
		if test(t, o); t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, o.story())
		}
	}
}

func TestEachUndoRestoresTheRulesBeforeItsChange(t *testing.T) {
	eachOperator(t, func(t *testing.T, o *operator) {
		var states []string // before each change that stands
		for step := 0; (step < 30 || len(states) > 0) && !t.Failed(); step++ {
			before, revision := o.rules(), o.log.Revision()
			if step < 30 && (len(states) == 0 || o.random.IntN(4) > 0) {
				if err := o.carryOut(o.someEdit(), 0); o.log.Revision() > revision {
					states = append(states, before)
				} else if o.rules() != before {
					t.Errorf("a change that was not made (%v) left\n%s\nof\n%s", err, o.rules(), before)
				}
				continue
			}
			want := states[len(states)-1]
			if err := o.undo(0); err != nil || o.rules() != want {
				t.Errorf("undo: %v; got\n%s\nwant\n%s", err, o.rules(), want)
			} else if o.random.IntN(4) > 0 {
				states = states[:len(states)-1]
			} else if err := o.undo(o.log.Revision()); err != nil || o.rules() != before {
				t.Errorf("redo: %v; got\n%s\nwant\n%s", err, o.rules(), before)
			}
		}
	})
}

func TestUndosInAnyOrderCanAllBeTakenBack(t *testing.T) {
	eachOperator(t, func(t *testing.T, o *operator) {
		for range 15 {
			_ = o.carryOut(o.someEdit(), 0) // a refusal is no change
		}
		made := o.log.Revision()
		for _, i := range o.random.Perm(int(made)) {
			before := o.rules()
			if err := o.undo(uint64(i + 1)); err != nil && (o.rules() != before || !strings.Contains(err.Error(), " after change ")) {
				t.Errorf("a refusal must change nothing, and name a later change: %v", err)
			}
		}
		for number := o.log.Revision(); number > 0; number-- {
			if err := o.undo(number); err != nil {
				t.Errorf("going back through every change: %v", err)
				return
			}
		}
		if o.rules() != "" {
			t.Errorf("these are left:\n%s", o.rules())
		}
	})
}
