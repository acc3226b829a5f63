package preview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A RuleChange is a change that was prepared on a copy of the table, with the state that it would act on.
type RuleChange struct {
	virtualtopic.Change
	IsUndo bool
	// Number is the one that it would have in the history.
	Number uint64
	// MayDiscard is the most messages that it may delete.
	MayDiscard int64

	Router    *routing.Router
	ReadAfter routing.ReadAfter
	Registry  *registry.Registry
	Values    *retained.Values
	Replays   *replay.Replays
	Catalogue *catalogue.Set
}

// An examiner gathers what a change of rules touches. It holds routing up for one rule at a time.
type examiner struct {
	*Preview
	change RuleChange
	router *routing.Router
	// goesOn has the lineages that are still in force afterwards.
	goesOn  map[uint64]bool
	clients map[string]bool
	effort  int
}

// Rules previews a change of rules. No other may be made meanwhile.
func Rules(change RuleChange) *Preview {
	e := examiner{Preview: New(), change: change, router: change.Router, goesOn: map[uint64]bool{}, clients: map[string]bool{}}
	for _, rule := range change.Added {
		e.goesOn[rule.Lineage] = !rule.Draining
	}
	e.backlogs()
	e.router.Read(e.repeatable(e.formerMembers))
	if removed, added := change.Forwards(); len(removed)+len(added) > 0 {
		e.movedValues()
		e.reshapedValues()
	}
	if _, added := change.Forwards(); len(added) > 0 {
		e.renamedTopics()
	}
	e.examine(change.Removed, "removed", e.removedRule)
	e.examine(change.Added, "new", e.addedRule)
	e.listClients()
	return e.Preview
}

func (e *examiner) examine(rules []*virtualtopic.Rule, which string, look func(*virtualtopic.Rule)) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r *virtualtopic.Rule) bool { return r.Draining || r.Kind == virtualtopic.Quota })
	e.effort = 0
	for i, rule := range rules {
		if i == MaxExamined || e.effort > MaxEffort {
			// It comes first, where a long list cannot cut it off.
			e.Warnings = slices.Insert(e.Warnings, 0, fmt.Sprintf("only the first %d of the %d %s rules were looked into", i, len(rules), which))
			return
		}
		look(rule)
	}
}

// repeatable has each call of look take back what the one before it has added, since the router may call it again.
func (e *examiner) repeatable(look func(*virtualtopic.Table, *virtualtopic.Subscriptions)) func(*virtualtopic.Table, *virtualtopic.Subscriptions) {
	before, effort := *e.Preview, e.effort
	return func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		*e.Preview, e.effort = before, effort
		look(table, subs)
	}
}

// removedRule says what is lost with a rule that is still in force.
func (e *examiner) removedRule(rule *virtualtopic.Rule) {
	var touched []virtualtopic.Client
	known := e.clientsOf(rule)
	e.router.Read(e.repeatable(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		touched, _ = e.touchedBy(table, subs, rule, known)
	}))
	e.addClients(touched)
	if right := lentRight(rule); right != "" && e.router.ACL() != nil {
		addOnce(&e.Access, "the users "+rule.User+" would no longer "+right+" through "+rule.ID())
	}
	if rule.Kind != virtualtopic.Forward || e.goesOn[rule.Lineage] {
		return
	}
	e.recordedOldName(rule)
	seen, _ := e.router.OldNameUsers(rule)
	users := slices.Sorted(maps.Keys(seen))
	for _, id := range users {
		e.clients[id] = true
	}
	if e.effort += len(users); len(users) > 0 {
		e.Warn("the old name of %s would be a topic of its own again, and clients still use it: %d, such as %s", rule, len(users), users[0])
	}
}

func (e *examiner) addedRule(rule *virtualtopic.Rule) {
	var touched []virtualtopic.Client
	var received bool
	known := e.clientsOf(rule)
	e.change.ReadAfter(e.change.Change, e.repeatable(func(after *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		if touched, received = e.touchedBy(after, subs, rule, known); !received {
			e.warnNoReceiver(rule)
		}
		if rule.Kind == virtualtopic.Forward {
			e.chooseNames(after, subs, rule)
		}
	}))
	e.addClients(touched)
	e.access(rule, known, touched)
	e.lostPrograms(rule)
	if rule.Kind.HasRemote() && rule.Sends() || rule.Kind == virtualtopic.Subscribe && rule.About == "" && received {
		e.sentValues(rule)
	}
}

// clientsOf lists the clients with sessions that a bind or subscribe rule is for.
func (e *examiner) clientsOf(rule *virtualtopic.Rule) (clients []virtualtopic.Client) {
	if rule.Kind != virtualtopic.Bind && rule.Kind != virtualtopic.Subscribe {
		return nil
	}
	add := func(who virtualtopic.Client, _ bool) bool {
		if e.effort++; rule.IsFor(who) {
			clients = append(clients, who)
		}
		return false
	}
	if id, exact := rule.OnlyFor(); !exact {
		e.change.Registry.List(add)
	} else if info := e.change.Registry.Find(id); info != nil {
		add(info.Client, info.Connected)
	}
	return clients
}

// touchedBy lists the clients that a rule of table bears on, and reports whether its messages get to anyone.
func (e *examiner) touchedBy(table *virtualtopic.Table, subs *virtualtopic.Subscriptions, rule *virtualtopic.Rule, known []virtualtopic.Client) (touched []virtualtopic.Client, received bool) {
	var masks []string
	switch rule.Kind {
	case virtualtopic.Push, virtualtopic.Record:
		received = true
	case virtualtopic.Subscribe:
		for who := range subs.SubscribersOf(rule) {
			touched, received = append(touched, who), true
		}
	case virtualtopic.Split:
		for _, id := range slices.Sorted(maps.Keys(rule.Weights)) {
			touched = append(touched, cmp.Or(subs.ClientByID(id), virtualtopic.Client{ID: id}))
			subscribed, weight := table.IsSubscribed(subs, id, rule.Mask()), rule.Weights[id]
			if received = received || subscribed && weight > 0; !subscribed && weight > 0 && e.change.IsNew(rule) {
				e.Warn("%s is not subscribed to %s, and is skipped until it is", id, rule.Topic)
			}
		}
	case virtualtopic.Proxy, virtualtopic.Bridge:
		if received = rule.Sends(); rule.Receives() {
			masks = []string{rule.Mask()}
		}
	case virtualtopic.Bind:
		touched, masks = slices.Clone(known), rule.TargetMasks()
		if _, exact := rule.OnlyFor(); exact && len(known) == 1 {
			masks = rule.ActualMasks(known[0])
		}
		if !virtualtopic.IsMine(rule.From) { // the subscribers of that name would no longer get its clients' messages
			bypassed, _ := table.Receivers(subs, rule.Mask())
			touched = append(touched, bypassed...)
		}
	default:
		masks = rule.TargetMasks()
	}
	for _, mask := range masks {
		clients, further := table.Receivers(subs, mask)
		touched, received = append(touched, clients...), received || further || len(clients) > 0
	}
	return touched, received
}

func (e *examiner) addClients(touched []virtualtopic.Client) {
	if e.effort += len(touched); len(e.clients) == 0 {
		e.clients = make(map[string]bool, len(touched))
	}
	for _, who := range touched {
		e.clients[who.ID] = true
	}
}

func (e *examiner) warnNoReceiver(rule *virtualtopic.Rule) {
	switch rule.Kind {
	case virtualtopic.Split:
		e.Warn("nobody would receive the messages of %s for now: they would wait for the first member", rule.Spec)
	case virtualtopic.Subscribe:
		e.Warn("nobody would receive the messages of %s: no such client holds a filter for that name", rule.Spec)
	default:
		e.Warn("nobody would receive the messages of %s: there is no subscriber", rule.Spec)
	}
}

// chooseNames lists which name each wide filter would get of a forward that after has in force.
func (e *examiner) chooseNames(after *virtualtopic.Table, subs *virtualtopic.Subscriptions, forward *virtualtopic.Rule) {
	wide := routing.FindWideFilters(after, subs, forward)
	e.effort += len(wide)
	e.NameCount += len(wide)
	isMade := slices.Contains(forward.MadeIn, e.change.Number)
	first := page.Of(wide, MaxListed, func(virtualtopic.WideFilter) bool { return true }, func(a, b virtualtopic.WideFilter) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Filter, b.Filter))
	})
	for _, w := range first.Items {
		choice := NameChoice{Client: w.ID, Filter: w.Filter, Rule: forward.ID(), Reason: after.NameReason(forward, w.Client, w.Filter)}
		if isMade && choice.Reason == virtualtopic.PublishersName {
			choice.Reason = virtualtopic.HeldFilter
		}
		if choice.Reason.IsOld() {
			choice.Gets = forward.From
		} else if choice.Reason == virtualtopic.PinnedNew {
			choice.Gets = forward.To[0]
		}
		addOnce(&e.Names, choice)
	}
}

// backlogs says what would become of the backlogs of the rules that the change removes.
func (e *examiner) backlogs() {
	var total int64
	counts := make([]int64, len(e.change.Removed))
	for i, rule := range e.change.Removed {
		if counts[i] = e.router.Backlog(rule).Len(); !e.goesOn[rule.Lineage] {
			total += counts[i]
		}
	}
	if total <= e.change.MayDiscard {
		e.Discard = total
	}
	for i, rule := range e.change.Removed {
		effect := "goes on under the new rule"
		switch {
		case counts[i] == 0:
			continue
		case rule.Kind == virtualtopic.Record:
			e.recording(rule, counts[i])
			continue
		case !rule.Kind.HasBacklog():
			e.setAside(rule, counts[i])
			continue
		case e.goesOn[rule.Lineage]:
		case e.Discard > 0:
			effect = "is deleted"
			e.Warn("the backlog of %s would be deleted: %d", rule, counts[i])
		case e.change.MayDiscard > 0:
			effect = "is kept, and drains"
			e.Warn("the backlog has %d messages, and discard allows %d", total, e.change.MayDiscard)
		default:
			effect = "must drain or be discarded first"
			e.Warn("%s has a backlog of %d, so removing it needs discard", rule, counts[i])
		}
		e.AddQueue(rule.ID(), counts[i], effect)
	}
}

// formerMembers warns of the clients that a change of splits would stop, or start again.
func (e *examiner) formerMembers(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
	const nothing = "nothing of %s until it subscribes anew"
	warn := func(effect string, split *virtualtopic.Rule, clientIDs ...string) {
		for _, id := range clientIDs {
			e.clients[id] = true
			e.Warn("%s would get "+effect, id, split.Topic)
		}
	}
	for _, d := range table.Departures(subs, e.change.Change) {
		if table.ReceivesFromSplit(d) {
			warn(nothing, d.Split, d.Client.ID)
		}
	}
	wasInForce := map[uint64]bool{}
	for _, rule := range e.change.Removed {
		if wasInForce[rule.Lineage] = !rule.Draining; rule.Kind == virtualtopic.Split && !rule.Draining && !e.goesOn[rule.Lineage] {
			warn("every message of %s again", rule, table.FormerMembers(subs, rule)...)
		}
	}
	for _, rule := range e.change.Added {
		if rule.Kind == virtualtopic.Split && !rule.Draining && !wasInForce[rule.Lineage] { // it comes back by an undo
			warn(nothing, rule, table.FormerMembers(subs, rule)...)
		}
	}
}

func (e *examiner) listClients() {
	all, queued := slices.Collect(maps.Keys(e.clients)), map[string]int{}
	for _, id := range all {
		if info := e.change.Registry.Find(id); info != nil {
			if count := info.Session.Queued(); count > 0 {
				queued[id] = count
			}
		}
	}
	e.Clients, e.ClientCount = page.First(all, MaxListed), len(all)
	for _, id := range page.First(slices.Collect(maps.Keys(queued)), MaxListed) {
		e.AddQueue(id, int64(queued[id]), "keeps its messages, under the names that they have")
	}
	place := map[bool]int{true: 0, false: 1}
	slices.SortFunc(e.Retained, func(a, b TouchedValue) int {
		return cmp.Or(place[a.Clash]-place[b.Clash], cmp.Compare(a.Topic, b.Topic))
	})
}
