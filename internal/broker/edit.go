package broker

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An edit of more rules than this is tried on a copy of the table, while routing goes on. A
// dry run stops routing for each rule and retained value that it looks into, so it turns to a copy sooner.
const (
	maxInPlace       = 500
	maxDryRunInPlace = 16
	maxValuesInPlace = 10_000
)

// edit checks a change, stores it with its place in the history, and only then puts it in force.
func (b *Broker) edit(o Order, choose func(*virtualtopic.Table) (virtualtopic.Edit, error)) (Outcome, error) {
	ready := func() {}
	defer func() { ready() }() // a slow remote holds up only this change
	b.editMu.Lock()
	defer b.editMu.Unlock()
	prepared, err := b.prepare(o, choose)
	if err == nil && !o.passesMove(prepared) && (b.moved != nil || b.checkNotStopping() != nil) {
		if err = b.awaitMove(); err == nil {
			prepared, err = b.prepare(o, choose)
		}
	}
	outcome := Outcome{Change: prepared, Revision: b.history.Revision()}
	if err != nil {
		return Outcome{}, err
	}
	var entry *storage.Change
	changes := len(prepared.Added)+len(prepared.Removed) > 0
	if changes {
		if entry = o.entryFor(prepared); entry != nil {
			outcome.Summary = entry.Summary
		}
	}
	if o.DryRun {
		outcome.Preview = b.previewRules(o, prepared)
	}
	if o.DryRun || !changes {
		return outcome, nil
	}

	b.noteOwners(prepared.Added)
	for _, rule := range prepared.Added {
		if rule.About != "" {
			b.catalogue.CreateForPhrase(rule.About, b.reader(rule.OwnerClient()))
		}
	}
	if entry != nil {
		entry.Moved = b.movingDescriptions(prepared)
	}
	if o.undo == nil {
		outcome.CutOff = b.cutOff(prepared)
	}
	wide := b.snapshotWideFilters(prepared)
	b.store.BeginAtomic()
	ticket := b.store.SaveRules(prepared)
	b.rememberWideFilters(wide)
	b.markFormerMembers(prepared)
	o.exchange.take()
	if entry != nil {
		b.history.Add(entry)
		outcome.Number, outcome.Revision = entry.Number, entry.Number
	}
	b.store.EndAtomic()
	if err := b.store.Wait(ticket); err != nil {
		return Outcome{}, err
	}
	b.logChange(prepared)
	if len(outcome.CutOff) > 0 {
		b.log.Warn("clients still used the old name of a forward that has been removed", "count", len(outcome.CutOff), "such_as", clip(outcome.CutOff[0]))
	}
	b.rankTakers(prepared.Added)
	err = b.apply(prepared, wide, o.undo != nil)
	if b.revision.Store(outcome.Revision); err != nil {
		return outcome, err
	}
	ready, err = b.followUp(prepared)
	if o.undo != nil || entry != nil && len(entry.Moved) > 0 {
		b.settleDescriptions(entry)
		err = cmp.Or(err, b.store.Wait(b.store.Latest()))
	}
	return outcome, err
}

// prepare needs editMu, under which alone the table changes.
func (b *Broker) prepare(o Order, choose func(*virtualtopic.Table) (virtualtopic.Edit, error)) (virtualtopic.Change, error) {
	if err := cmp.Or(b.checkNotIsolated(), b.checkRevision(&o)); err != nil {
		return virtualtopic.Change{}, err
	}
	edit, err := choose(b.rules)
	if err != nil || edit.IsEmpty() {
		return virtualtopic.Change{}, err
	}
	for _, rule := range edit.Restore {
		if err := b.checkSpec(rule.Spec); err != nil {
			return virtualtopic.Change{}, o.undo.Explain(err)
		}
	}
	edit.MaxOwn, edit.MaxOwnTotal = b.limits.MaxOwnRules, b.limits.MaxOwnRulesTotal
	edit.Revision = b.history.Revision()
	try := b.tryInPlace
	if edit.Len() > maxInPlace || o.DryRun && (edit.Len() > maxDryRunInPlace || b.retainedCount() > maxValuesInPlace) {
		try = b.tryOnCopy
	}
	prepared, err := try(edit)
	if err != nil && o.undo != nil {
		err = o.undo.Explain(err)
	}
	return prepared, err
}

func (b *Broker) tryInPlace(edit virtualtopic.Edit) (virtualtopic.Change, error) {
	edit.Subscriptions = &b.subscriptions
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	return b.rules.Prepare(edit)
}

// tryOnCopy also copies the subscriptions that could be the parents of its rules.
func (b *Broker) tryOnCopy(edit virtualtopic.Edit) (virtualtopic.Change, error) {
	edit.Subscriptions = new(virtualtopic.Subscriptions)
	copyParents := func(child virtualtopic.Spec) {
		if child.Parent != "" && edit.Subscriptions.Count(child.Client) == 0 {
			b.routeMu.RLock()
			defer b.routeMu.RUnlock()
			for _, sub := range b.subscriptions.Of(child.Client) {
				edit.Subscriptions.Add(b.subscriptions.ClientByID(child.Client), sub)
			}
		}
	}
	for _, spec := range edit.Make {
		copyParents(spec)
	}
	for _, rule := range edit.Restore {
		copyParents(rule.Spec)
	}
	return b.rules.PrepareOnCopy(edit)
}

// trying shows look the table as a change would leave it. look may read the subscriptions. editMu is held.
func (b *Broker) trying(change virtualtopic.Change, look func(*virtualtopic.Table)) {
	if change.After != nil {
		b.routeMu.RLock()
		defer b.routeMu.RUnlock()
		look(change.After)
		return
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	b.rules.WithChange(change, func() { look(b.rules) })
}

func (b *Broker) logChange(prepared virtualtopic.Change) {
	for _, rule := range prepared.Removed {
		if !rule.Draining {
			b.log.Info("rule removed", ruleAttrs(rule)...)
		}
	}
	for _, rule := range prepared.Added {
		if !rule.Draining {
			b.log.Info("rule made", ruleAttrs(rule)...)
		}
	}
}

// rankTakers readies the sessions that new rules give priorities to.
func (b *Broker) rankTakers(rules []*virtualtopic.Rule) {
	var sessions []*session.Session
	for _, rule := range rules {
		if rule.Ranks() {
			b.routeMu.RLock()
			for who := range b.subscriptions.SubscribersOf(rule) {
				sessions = append(sessions, b.residents[who.ID].Session)
			}
			b.routeMu.RUnlock()
		}
	}
	rank(sessions)
}

// followUp brings backlogs, counts and the egress into line with a change that is in force.
func (b *Broker) followUp(change virtualtopic.Change) (ready func(), err error) {
	ready = func() {}
	byOperator := slices.ContainsFunc(slices.Concat(change.Removed, change.Added), func(r *virtualtopic.Rule) bool { return !r.Owner.IsClient() })
	// Under an ACL, an operator's rule may be all that lets a publisher reach a subscriber.
	if b.Policy().ACL() != nil && byOperator {
		b.withdrawGrants()
	}
	for _, rule := range change.Added {
		if rule.Kind == virtualtopic.Proxy && change.IsNew(rule) {
			err = cmp.Or(err, b.carryRetained(rule))
		}
	}
	if slices.ContainsFunc(slices.Concat(change.Removed, change.Added), func(r *virtualtopic.Rule) bool { return r.Kind.HasBacklog() }) {
		ready = b.carryExits()
	}
	if byOperator {
		b.updatePaths()
	}
	for _, rule := range ended(change) {
		b.oldNames.endLineage(rule.Lineage)
		if b.forgetTally(rule.Lineage); rule.Kind.HasBacklog() {
			b.closeBacklog(rule)
		}
	}
	return ready, err
}

// removeOrphansOf removes the MQTT subscriptions whose parent was one of rules. routeMu is held for writing.
func (b *Broker) removeOrphansOf(rules []*virtualtopic.Rule) {
	var clientIDs []string
	for _, rule := range rules {
		if id, exact := rule.OnlyFor(); rule.Name != "" && exact {
			clientIDs = append(clientIDs, id)
		} else if rule.Name != "" {
			clientIDs = b.subscriptions.WithChildren()
			break
		}
	}
	for _, id := range clientIDs {
		if r := b.residents[id]; r != nil {
			for _, sub := range b.removeOrphans(r) {
				r.deleteSubscription(b.store, sub)
			}
		}
	}
}

func ruleAttrs(rule *virtualtopic.Rule) []any {
	attrs := []any{"id", rule.ID(), "rule", clip(rule.Spec.String()), "owner", rule.Owner}
	if rule.Client != "" {
		attrs = append(attrs, "client", rule.Client)
	}
	if rule.User != "" {
		attrs = append(attrs, "user", rule.User)
	}
	return attrs
}

// apply puts a stored change in force, and brings retained values into line with it. It lets go of editMu while they move.
func (b *Broker) apply(prepared virtualtopic.Change, wide *wideSnapshot, undoing bool) error {
	var moved []string
	if prepared.After != nil {
		moved = prepared.After.AffectedFilters(prepared)
	}
	b.retainMu.Lock()
	b.replayMu.Lock()
	b.routeMu.Lock()
	b.rules.Apply(prepared)
	var pub session.Publication
	pub.AckAfter(b.rememberLateWideFilters(wide))
	if prepared.After != nil {
		b.changed(change{everything: true})
	} else {
		for _, rule := range slices.Concat(prepared.Removed, prepared.Added) {
			b.changed(change{rule: rule})
		}
		moved = b.rules.AffectedFilters(prepared)
	}
	for _, rule := range prepared.Added {
		b.usePhrase(rule.About)
		b.openBacklog(rule, storage.RuleCounts{}, nil)
	}
	b.removeOrphansOf(prepared.Removed)
	for _, rule := range prepared.Removed {
		b.releasePhrase(rule.About)
	}
	topicBatches := b.catalogue.ApplyForwards(moved, b.rules.Names)
	b.routeMu.Unlock()

	replays := slices.DeleteFunc(slices.Clone(prepared.Added), func(rule *virtualtopic.Rule) bool {
		return rule.Kind != virtualtopic.Subscribe || !prepared.IsNew(rule)
	})
	if len(replays) == 0 {
		b.replayMu.Unlock()
	}
	strayed := b.beginReturn(prepared.Reversal(undoing))
	b.retained.moving = b.retained.moving || len(moved) > 0
	for _, rule := range replays {
		b.replayRule(rule, prepared, &pub)
	}
	if len(replays) > 0 {
		b.replayMu.Unlock()
	}
	b.retainMu.Unlock()
	pub.Out.Flush()
	if len(moved) == 0 {
		return b.store.Wait(pub.Ticket)
	}
	b.moved = make(chan struct{})
	return b.runMove(func() error {
		return cmp.Or(b.moveTopics(topicBatches), b.finishReturn(strayed), b.settle(b.retainedUnder(moved)), b.store.Wait(pub.Ticket))
	})
}

// replayRule sends the retained values that a new subscribe rule brings to clients which
// already hold a filter for them. retainMu is held.
func (b *Broker) replayRule(rule *virtualtopic.Rule, by virtualtopic.Change, pub *session.Publication) {
	if rule.About == "" && !b.retained.moving && !b.retained.holdsAny(b.rules.Downstream(rule.Filter())) {
		return
	}
	b.routeMu.RLock()
	takers := b.subscriptions.SubscribersOf(rule)
	sessions, listeners := map[virtualtopic.Client]*session.Session{}, map[virtualtopic.Client]virtualtopic.Subscriber{}
	for who, subs := range takers {
		sessions[who], listeners[who] = b.residents[who.ID].Session, b.subscriptions.Subscriber(who, subs)
	}
	b.routeMu.RUnlock()

	replaced := by.Replaced(rule)
	for who, listener := range listeners {
		entries := b.retainedEntries(b.rules.RuleSources(who, rule), func(t virtualtopic.Topic) []virtualtopic.Delivery {
			before := t.Without(rule)
			return t.Deliveries(listener.Only(func(sub message.Subscription) bool {
				return wantsRetained(sub) && !before.ReceivedBy(who, sub.Filter) && (replaced == nil || !t.GivenBy(replaced, who, sub.Filter))
			}))
		})
		sessions[who].DeliverRetained(entries, pub)
	}
}
