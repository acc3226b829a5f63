package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxPreviewed is where each list of a preview is cut off.
	maxPreviewed = 100
	// maxExamined is how many rules of one change a preview looks into. Routing stands still meanwhile.
	maxExamined = 1000
)

// A Preview is what a change would touch.
type Preview struct {
	Clients       []string       `json:"clients"`
	ClientCount   int            `json:"client_count"`
	Queues        []TouchedQueue `json:"queues"`
	Retained      []TouchedValue `json:"retained"`
	RetainedCount int            `json:"retained_count"`
	Access        []string       `json:"access"`
	Warnings      []string       `json:"warnings"`
}

// A TouchedQueue is the backlog of a client or rule.
type TouchedQueue struct {
	Name    string `json:"name"`
	Waiting int64  `json:"waiting"`
	Effect  string `json:"effect"`
}

// A TouchedValue is a retained value.
type TouchedValue struct {
	Topic  string `json:"topic"`
	To     string `json:"to,omitempty"`
	Effect string `json:"effect"`
}

func newPreview() *Preview {
	return &Preview{Clients: []string{}, Queues: []TouchedQueue{}, Retained: []TouchedValue{}, Access: []string{}, Warnings: []string{}}
}

func addShort[T comparable](list *[]T, item T) {
	if len(*list) < maxPreviewed && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (p *Preview) warn(format string, args ...any) {
	addShort(&p.Warnings, fmt.Sprintf(format, args...))
}

func (p *Preview) addValue(value TouchedValue) {
	p.RetainedCount++
	addShort(&p.Retained, value)
}

// A previewer gathers what a change of rules touches.
type previewer struct {
	*Preview
	broker  *Broker
	clients map[virtualtopic.Client]bool
	// known are the clients that have sessions.
	known []virtualtopic.Client
}

// previewRules tries a change out, with the table's own code. editMu is held.
func (b *Broker) previewRules(o Order, change virtualtopic.Change) *Preview {
	p := previewer{Preview: newPreview(), broker: b, clients: map[virtualtopic.Client]bool{}}
	if !o.Operator {
		return p.Preview // who else listens is not a client's business
	}
	examined := func(rules []*virtualtopic.Rule) []*virtualtopic.Rule {
		rules = slices.DeleteFunc(slices.Clone(rules), func(r *virtualtopic.Rule) bool { return r.Draining })
		if len(rules) > maxExamined {
			p.warn("only the first %d rules were looked into", maxExamined)
		}
		return rules[:min(len(rules), maxExamined)]
	}
	removed, added := examined(change.Removed), examined(change.Added)
	b.lifeMu.Lock()
	for _, r := range b.residents {
		p.known = append(p.known, r.record.Client)
	}
	b.lifeMu.Unlock()
	for _, rule := range removed {
		p.backlog(o, rule, change)
	}

	b.retainMu.Lock()
	b.routeMu.Lock()
	for _, rule := range removed {
		p.touch(rule)
		p.removal(rule, change)
	}
	b.rules.Trying(change, func() {
		for _, rule := range added {
			if !p.touch(rule) {
				p.warnUnheard(rule)
			}
			p.access(rule)
		}
		p.retained(o, change, added)
	})
	b.routeMu.Unlock()
	b.retainMu.Unlock()
	p.listClients()
	return p.Preview
}

// touch notes the clients that a rule bears on, and reports whether its messages get to anyone.
func (p *previewer) touch(rule *virtualtopic.Rule) (heard bool) {
	b := p.broker
	var filters []string
	switch rule.Kind {
	case virtualtopic.Push:
		return true
	case virtualtopic.Subscribe:
		for who := range b.subscriptions.Takers(rule) {
			p.clients[who], heard = true, true
		}
		return heard
	case virtualtopic.Split:
		for id, weight := range rule.Weights {
			p.clients[cmp.Or(b.subscriptions.Holder(id), virtualtopic.Client{ID: id})] = true
			listens := b.rules.Listens(&b.subscriptions, id, rule.Filter())
			if heard = heard || listens && weight > 0; !listens && weight > 0 && b.rules.Numbered(rule.Number) == rule {
				p.warn("%s is not subscribed to %s, and is skipped until it is", id, rule.Topic)
			}
		}
		return heard
	case virtualtopic.Proxy:
		heard, filters = true, []string{rule.Filter()}
	case virtualtopic.Bind:
		p.touchPublishers(rule)
		filters = rule.Targets()
	default:
		filters = rule.Targets()
	}
	for _, filter := range filters {
		clients, further := b.rules.Receivers(&b.subscriptions, filter)
		maps.Copy(p.clients, clients)
		heard = heard || further || len(clients) > 0
	}
	return heard
}

// touchPublishers notes the clients that a bind is for, and those who would no longer hear them.
func (p *previewer) touchPublishers(bind *virtualtopic.Rule) {
	for _, who := range p.known {
		if bind.IsFor(who) {
			p.clients[who] = true
		}
	}
	if !virtualtopic.IsMine(bind.From) {
		losers, _ := p.broker.rules.Receivers(&p.broker.subscriptions, bind.Filter())
		maps.Copy(p.clients, losers)
	}
}

func (p *previewer) warnUnheard(rule *virtualtopic.Rule) {
	switch rule.Kind {
	case virtualtopic.Split:
		p.warn("nobody would receive the messages of %s for now: they would wait for the first member", rule.Spec)
	case virtualtopic.Subscribe:
		p.warn("nobody would receive the messages of %s: no such client holds a filter for that name", rule.Spec)
	default:
		p.warn("nobody would receive the messages of %s: there is no subscriber", rule.Spec)
	}
}

// removal says what is lost with a rule that is still in force.
func (p *previewer) removal(rule *virtualtopic.Rule, change virtualtopic.Change) {
	if lent := lending(rule); lent != "" && p.broker.Policy().ACL() != nil {
		addShort(&p.Access, "the users "+rule.User+" would no longer "+lent+" through "+rule.ID())
	}
	if rule.Kind != virtualtopic.Forward || !slices.Contains(ended(change), rule) {
		return
	}
	users, _ := p.broker.oldNameClients(rule)
	for _, id := range users {
		p.clients[cmp.Or(p.broker.subscriptions.Holder(id), virtualtopic.Client{ID: id})] = true
	}
	if len(users) > 0 {
		p.warn("the old name of %s would be a topic of its own again, and clients still use it: %d, such as %s", rule, len(users), users[0])
	}
}

func (p *previewer) backlog(o Order, rule *virtualtopic.Rule, change virtualtopic.Change) {
	count := p.broker.atStake(rule)
	if count == 0 {
		return
	}
	effect := "goes on under the new rule"
	replaced := slices.ContainsFunc(change.Added, func(r *virtualtopic.Rule) bool { return r.Line == rule.Line && !r.Draining })
	if !replaced && o.Discard {
		effect = "is deleted"
		p.warn("the backlog of %s would be deleted: %d", rule, count)
	} else if !replaced {
		effect = "must drain or be discarded first"
		p.warn("%s has a backlog of %d, so removing it needs discard", rule, count)
	}
	addShort(&p.Queues, TouchedQueue{rule.ID(), count, effect})
}

// retained lists the values that would move or be sent. The change is in force.
func (p *previewer) retained(o Order, change virtualtopic.Change, added []*virtualtopic.Rule) {
	b := p.broker
	move := func(value *storage.RetainedValue, to, effect string) {
		if there, clash := b.retained.byTopic.Get(to); clash && there.Stamp > value.Stamp {
			effect = "is deleted, since the value there is newer"
		} else if clash {
			effect += ", over an older value"
		}
		p.addValue(TouchedValue{value.Topic, to, effect})
	}
	for _, value := range b.retained.matching(b.rules.Unsettled(change)) {
		if to := b.rules.Actual(value.Topic); to != value.Topic {
			move(value, to, "moves")
		}
	}
	if o.undo != nil {
		for value, home := range b.returning(change.Removed) {
			move(value, home, "returns")
		}
	}
	for _, rule := range added {
		switch rule.Kind {
		case virtualtopic.Proxy:
			for _, value := range b.retained.matching(b.rules.Downstream(rule.Filter())) {
				if winner, name := b.rules.ProxyOf(b.rules.Names(value.Topic)); winner == rule {
					there, _ := rule.RemoteName(name)
					p.addValue(TouchedValue{value.Topic, there, "is carried to " + rule.Remote})
				}
			}
		case virtualtopic.Subscribe:
			if rule.About == "" && len(b.subscriptions.Takers(rule)) > 0 {
				for _, value := range b.retained.matching(b.rules.Downstream(rule.Filter())) {
					p.addValue(TouchedValue{Topic: value.Topic, Effect: "is sent to the rule's clients that it is new to"})
				}
			}
		}
	}
}

func (p *previewer) listClients() {
	ids := map[string]bool{}
	for who := range p.clients {
		ids[who.ID] = true
	}
	sorted := slices.Sorted(maps.Keys(ids))
	p.Clients, p.ClientCount = append(p.Clients, sorted[:min(len(sorted), maxPreviewed)]...), len(sorted)
	for _, id := range sorted {
		if r := p.broker.resident(id); r != nil && r.Queued() > 0 {
			addShort(&p.Queues, TouchedQueue{id, int64(r.Queued()), "keeps its messages, under the names that they have"})
		}
	}
	slices.SortFunc(p.Retained, func(a, b TouchedValue) int { return cmp.Compare(a.Topic, b.Topic) })
}
