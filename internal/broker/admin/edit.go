package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An edit of more rules than this is tried on a copy of the table, while routing goes on. So is an
// operator's dry run, which looks into retained values on the disk.
const maxInPlace = 500

// A chooser says what to change in a table. It is called under editMu, perhaps more than once.
type chooser func(*virtualtopic.Table) (virtualtopic.Edit, error)

// edit is the path of every change of rules: check it, store it, put it in force, and bring all else into line with it.
func (a *Admin) edit(r Request, choose chooser) (Result, error) {
	ready := func() {}
	defer func() { ready() }() // after editMu is released, so that a slow remote holds up only this change
	a.editMu.Lock()
	defer a.editMu.Unlock()
	change, err := a.prepare(r, choose)
	if err == nil && r.waitsForMove(change) && (a.moveDone != nil || a.o.Workers.Err() != nil) {
		if err = a.awaitMove(); err == nil {
			change, err = a.prepare(r, choose)
		}
	}
	if move := a.o.Retained.NewMove(change, r.undo != nil); err == nil && move != nil && !r.DryRun {
		defer a.o.Broker.InOrder(a.o.Retained.EndMove)
		if err = a.runMove(func() error { return move.Run(a.step) }); err == nil {
			change, err = a.prepare(r, choose)
		}
	}
	if err != nil {
		return Result{}, err
	}
	users, err := a.prepareUsers(r)
	if err != nil {
		return Result{}, err
	}
	result := Result{Change: change, Revision: a.o.History.Revision()}
	var entry *storage.Change
	isEmpty := len(change.Added)+len(change.Removed) == 0
	if !isEmpty {
		entry = r.entryFor(change)
	}
	if entry = r.entryWithUsers(entry, users); entry != nil {
		result.Summary = entry.Summary
	}
	switch {
	case r.DryRun:
		result.Preview = a.previewRules(r, change)
		a.previewUsers(result.Preview, users)
		return result, nil
	case isEmpty && len(users) == 0:
		return result, nil
	case isEmpty:
		return a.changeOnlyUsers(&r, entry)
	}

	if r.undo == nil {
		result.CutOff = a.cutOff(change)
	}
	wide, err := a.commit(&r, change, entry)
	if err != nil {
		return Result{}, err
	}
	if entry != nil {
		result.Number, result.Revision = entry.Number, entry.Number
	}
	a.logChange(change, result.CutOff)
	a.applyUsers(&r, users)

	err = a.apply(change, wide)
	if a.revision.Store(result.Revision); err != nil {
		return result, err
	}
	err = a.queueForwarded(redirected(change, r.undo != nil))
	ready, followErr := a.followUp(change)
	err = cmp.Or(err, followErr)
	if r.undo != nil || entry != nil && len(entry.Moved) > 0 {
		a.finishMovingDescriptions(entry)
		err = cmp.Or(err, a.o.Store.Wait(a.o.Store.Latest()))
	}
	return result, err
}

// prepare checks a change, and leaves the table as it was.
func (a *Admin) prepare(r Request, choose chooser) (change virtualtopic.Change, _ error) {
	if err := a.checkRevision(&r); err != nil {
		return change, err
	}
	edit, err := choose(a.o.Rules)
	if err != nil || edit.IsEmpty() {
		return change, err
	}
	for _, rule := range edit.Restore {
		if err := a.checkSpec(rule.Spec); err != nil {
			return change, r.undo.Explain(err)
		}
	}
	edit.MaxOwn, edit.MaxOwnTotal, edit.Revision = a.o.Limits.MaxOwnRules, a.o.Limits.MaxOwnRulesTotal, a.o.History.Revision()
	if edit.Len() > maxInPlace || r.DryRun && r.Operator {
		change, err = a.o.Router.PrepareOnCopy(edit)
	} else {
		a.o.Broker.InOrder(func() { change, err = a.o.Router.Prepare(edit) })
	}
	if err != nil && r.undo != nil {
		err = r.undo.Explain(err)
	}
	return change, err
}

// readAfter implements routing.ReadAfter.
func (a *Admin) readAfter(change virtualtopic.Change, look func(*virtualtopic.Table, *virtualtopic.Subscriptions)) {
	if change.After != nil {
		a.o.Router.ReadAfter(change, look)
	} else { // the table in force is changed for a moment
		a.o.Broker.InOrder(func() { a.o.Router.ReadAfter(change, look) })
	}
}

func (a *Admin) previewRules(r Request, change virtualtopic.Change) *preview.Preview {
	if !r.Operator {
		return preview.New() // who else is subscribed is not a client's business
	}
	return preview.Rules(preview.RuleChange{
		Change: change, IsUndo: r.undo != nil, Number: a.o.History.Revision() + 1, MayDiscard: r.Discard,
		Router: a.o.Router, ReadAfter: a.readAfter, Registry: a.o.Registry, Values: a.o.Retained, Catalogue: a.o.Catalogue,
	})
}

// commit stores a change in one commit with all that depends on it, and waits for that. entry may be nil.
func (a *Admin) commit(r *Request, change virtualtopic.Change, entry *storage.Change) (*routing.WideFilters, error) {
	for _, rule := range change.Added {
		if rule.Owner.IsClient() && a.o.Registry.AddOwner(rule.OwnerClient()) {
			a.o.Shared.Log.Info(AssignedIDNote, "client", rule.OwnerClient().ID, "id", rule.ID())
		}
		if rule.About != "" {
			a.o.Catalogue.For(rule.Client).CreateForPhrase(rule.About, a.o.Router.Reader(rule.OwnerClient()))
		}
	}
	if entry != nil {
		entry.Moved = a.movingDescriptions(change)
	}
	wide := a.o.Router.WideFiltersOf(change, a.readAfter)
	a.o.Store.BeginAtomic()
	ticket := a.o.Store.SaveRules(change)
	a.o.Router.SaveWideFilters(wide)
	a.o.Router.MarkFormerMembers(change)
	if len(redirected(change, r.undo != nil)) > 0 {
		a.setForwarding(true)
	}
	a.saveUsers(entry)
	a.record(r, entry)
	a.o.Store.EndAtomic()
	return wide, a.o.Store.Wait(ticket)
}

// apply puts a stored change in force, and returns once the catalogue's topics have followed. It lets go of editMu while they move.
func (a *Admin) apply(change virtualtopic.Change, wide *routing.WideFilters) error {
	for _, rule := range change.Added {
		a.openOutlet(rule, storage.RuleCounts{}, nil)
	}
	applied := a.o.Broker.Apply(change, wide)
	if len(applied.Affected) == 0 {
		return a.o.Store.Wait(applied.Ticket)
	}
	return a.runMove(func() error { return cmp.Or(a.moveTopics(applied.CatalogueBatches), a.o.Store.Wait(applied.Ticket)) })
}

// followUp brings backlogs, counts and the egress into line with a change that is in force.
func (a *Admin) followUp(change virtualtopic.Change) (ready func(), err error) {
	ready = func() {}
	byOperator := touches(change, isOperators)
	// Under an ACL, an operator's rule may be all that lets a publisher reach a subscriber.
	if a.o.Router.ACL() != nil && byOperator {
		a.o.Direct.WithdrawGrants()
	}
	for _, rule := range change.Added {
		if sendsValues(rule) && change.IsNew(rule) {
			err = cmp.Or(err, a.queueRetained(rule))
		}
	}
	if touches(change, func(rule *virtualtopic.Rule) bool { return rule.Kind.HasBacklog() }) {
		ready = a.updateEgress()
	}
	if byOperator {
		a.o.Broker.Announce()
	}
	a.inheritOldNames(change)
	for _, rule := range ended(change) {
		a.o.OldNames.EndForward(rule.Lineage)
		a.deleteCounts(rule.Lineage)
		a.deleteBacklog(rule)
	}
	return ready, err
}

// inheritOldNames keeps the users of an old name known when a forward is edited into one with another from.
func (a *Admin) inheritOldNames(change virtualtopic.Change) {
	removed, added := change.Forwards()
	if len(removed)*len(added) > preview.MaxExamined {
		return
	}
	for _, before := range removed {
		for _, forward := range added {
			a.o.OldNames.Inherit(forward, before)
		}
	}
}

// ended lists the rules of a change that no other takes the place of.
func ended(change virtualtopic.Change) []*virtualtopic.Rule {
	goesOn := map[uint64]bool{}
	for _, rule := range change.Added {
		goesOn[rule.Lineage] = true
	}
	return slices.DeleteFunc(slices.Clone(change.Removed), func(rule *virtualtopic.Rule) bool { return goesOn[rule.Lineage] })
}

// cutOff lists, in order, the clients that use the old names of the forwards which a change ends.
// Those are still in force. It looks into as many as a dry run does.
func (a *Admin) cutOff(change virtualtopic.Change) []string {
	users, examined := map[string]time.Time{}, 0
	for _, rule := range ended(change) {
		if rule.Kind == virtualtopic.Forward && examined < preview.MaxExamined && len(users) < preview.MaxEffort {
			seen, _ := a.o.Router.OldNameUsers(rule)
			maps.Copy(users, seen)
			examined++
		}
	}
	return slices.Sorted(maps.Keys(users))
}

func (a *Admin) logChange(change virtualtopic.Change, cutOff []string) {
	log := a.o.Shared.Log
	logRules := func(event string, rules []*virtualtopic.Rule) {
		for _, rule := range rules {
			if rule.Draining {
				continue
			}
			attrs := []any{"id", rule.ID(), "rule", message.Clip(rule.Spec.String()), "owner", rule.Owner}
			if rule.Client != "" {
				attrs = append(attrs, "client", rule.Client)
			}
			if rule.User != "" {
				attrs = append(attrs, "user", rule.User)
			}
			log.Info(event, attrs...)
		}
	}
	logRules("rule removed", change.Removed)
	logRules("rule made", change.Added)
	if len(cutOff) > 0 {
		log.Warn("clients still used the old name of a forward that has been removed", "count", len(cutOff), "such_as", message.Clip(cutOff[0]))
	}
}
