package admin

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The catalogue takes a description along with a new forward. The history records those moves, so
// that an undo can reverse them, and so that a forward which gets another to can take them further.

// movingDescriptions lists those that the forwards of a change will take from their topics. editMu is held.
func (a *Admin) movingDescriptions(change virtualtopic.Change) []storage.Moved {
	var oldNames []string
	_, added := change.Forwards()
	for _, rule := range added {
		oldNames = append(oldNames, rule.Filter())
	}
	moved := a.descriptionsOfFirstTargets(change.Reverted(false))
	for name, description := range a.o.Catalogue.Descriptions(oldNames) {
		moved = append(moved, storage.Moved{From: name, Description: description})
	}
	if len(moved) == 0 {
		return nil
	}
	a.readAfter(change, func(after *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		for i := range moved {
			moved[i].To = after.Actual(moved[i].From)
		}
	})
	moved = slices.DeleteFunc(moved, func(m storage.Moved) bool { return m.Leaves == "" && m.To == m.From || m.To == m.Leaves })
	for i := range moved {
		if a.descriptionOf(moved[i].To) != nil {
			moved[i].To = ""
		}
	}
	return moved
}

// descriptionsOfFirstTargets lists those that have to follow forwards which get another to: the
// ones that they brought to their first targets, and the ones that were given since.
func (a *Admin) descriptionsOfFirstTargets(forwards []*virtualtopic.Rule) (moved []storage.Moved) {
	var targets []string
	madeIn := map[*virtualtopic.Rule]uint64{}
	for _, rule := range forwards {
		targets, madeIn[rule] = append(targets, a.o.Rules.Downstream(rule.Targets()[0])...), 0
	}
	described := a.o.Catalogue.Descriptions(targets)
	if len(described) == 0 {
		return nil
	}
	brought, describedIn := map[string]storage.Moved{}, map[string]uint64{}
	for _, entry := range slices.Backward(a.o.History.Entries()) {
		for _, spec := range entry.Added {
			rule := a.o.Rules.RuleByNumber(spec.Number)
			if made, listed := madeIn[rule]; listed && made == 0 {
				madeIn[rule] = entry.Number
			}
		}
		for _, m := range entry.Moved {
			brought[m.From] = m
		}
		if d := entry.Described; d != nil && d.Before == nil {
			describedIn[d.Topic] = entry.Number
		}
	}
	for actual, description := range described {
		for _, name := range a.o.Rules.Names(actual)[1:] {
			made, listed := madeIn[a.o.Rules.ForwardFor(name)]
			m, wasBrought := brought[name]
			switch {
			case !listed:
			case wasBrought && m.To == "": // the first target had a description of its own, which stays
				moved = append(moved, storage.Moved{From: name, Leaves: actual, Description: m.Description})
			case wasBrought || made == 0 || describedIn[actual] > made:
				moved = append(moved, storage.Moved{From: name, Leaves: actual, Description: description})
			}
		}
	}
	return moved
}

func (a *Admin) descriptionOf(actual string) *storage.Description {
	described, _, _ := a.o.Catalogue.PreviewDescribe([]string{actual}, catalogue.DescribeRequest{}) // with an error, the config file describes the topic
	return described
}

// finishMovingDescriptions takes descriptions from the first targets of a change's forwards to their new
// ones. If the change is an undo, it gives the old names theirs back. Doing so twice does no harm. editMu is held.
func (a *Admin) finishMovingDescriptions(change *storage.Change) {
	if change == nil {
		return
	}
	for _, m := range change.Moved {
		if m.Leaves != "" {
			there := a.descriptionOf(a.o.Rules.Actual(m.From))
			a.moveDescription(m.Description, m.Leaves, m.From, catalogue.Combine(there, m.Description))
		}
	}
	if undone := a.o.History.Change(change.Undoes); undone != nil {
		for _, m := range undone.Moved {
			if a.o.Rules.Actual(m.From) == m.From {
				a.moveDescription(m.Description, m.To, m.From, m.Description)
			}
		}
	}
}

// moveDescription describes the topic to as result, and then takes description from the topic from, if that still has it.
func (a *Admin) moveDescription(description *storage.Description, from, to string, result *storage.Description) {
	set := func(name string, description *storage.Description) bool {
		names := a.o.Rules.Names(name)
		_, _, err := a.o.Catalogue.SetDescription(names, description, time.Now())
		a.o.Router.TopicChanged(names[0])
		return err == nil
	}
	if set(to, result) && from != "" {
		if there := a.descriptionOf(from); there != nil && there.Equal(description) {
			set(from, nil)
		}
	}
}
