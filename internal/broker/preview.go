package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxPreviewed is where each list of a preview is cut off.
	maxPreviewed = 100
	// A preview looks into no more rules once it has seen so many, or has come across so many clients and values.
	maxExamined = 1000
	maxEffort   = 1_000_000
)

// A Preview is what a change would touch.
type Preview struct {
	Clients       []string       `json:"clients"`
	ClientCount   int            `json:"client_count"`
	Queues        []TouchedQueue `json:"queues"`
	Retained      []TouchedValue `json:"retained"`
	RetainedCount int            `json:"retained_count"`
	// RetainedClashes is how many values would lose to a newer one. Retained lists those in a clash first.
	RetainedClashes int          `json:"retained_clashes"`
	Names           []NameChoice `json:"names"`
	NameCount       int          `json:"name_count"`
	Access          []string     `json:"access"`
	Warnings        []string     `json:"warnings"`
	// Discard is how many messages would be deleted.
	Discard int64 `json:"discard,omitempty"`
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
	Clash  bool   `json:"clash,omitempty"`
}

func newPreview() *Preview {
	return &Preview{Clients: []string{}, Queues: []TouchedQueue{}, Retained: []TouchedValue{}, Names: []NameChoice{}, Access: []string{}, Warnings: []string{}}
}

func addShort[T comparable](list *[]T, item T) {
	if len(*list) < maxPreviewed && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (p *Preview) warn(format string, args ...any) {
	addShort(&p.Warnings, fmt.Sprintf(format, args...))
}

// A previewer gathers what a change of rules touches. It holds routing up for one rule at a time.
type previewer struct {
	*Preview
	broker *Broker
	order  Order
	change virtualtopic.Change
	// goesOn has the lines that are still in force afterwards.
	goesOn  map[uint64]bool
	clients map[string]bool
	effort  int
}

// previewRules tries a change out, with the table's own code. editMu is held.
func (b *Broker) previewRules(o Order, change virtualtopic.Change) *Preview {
	p := previewer{
		Preview: newPreview(), broker: b, order: o, change: change,
		goesOn: map[uint64]bool{}, clients: map[string]bool{},
	}
	if !o.Operator {
		return p.Preview // who else listens is not a client's business
	}
	for _, rule := range change.Added {
		p.goesOn[rule.Lineage] = !rule.Draining
	}
	p.backlogs()
	p.formerMembers()
	if removed, added := change.Forwards(); len(removed)+len(added) > 0 {
		p.retained(p.movedValues)
	}
	p.examine(change.Removed, "removed", func(rule *virtualtopic.Rule) {
		known := p.clientsOf(rule)
		b.routeMu.RLock()
		touched, _ := p.touch(b.rules, rule, known)
		b.routeMu.RUnlock()
		p.note(touched)
		p.removal(rule)
	})
	p.examine(change.Added, "new", func(rule *virtualtopic.Rule) {
		var touched []virtualtopic.Client
		known := p.clientsOf(rule)
		b.trying(change, func(after *virtualtopic.Table) {
			var heard bool
			if touched, heard = p.touch(after, rule, known); !heard {
				p.warnUnheard(rule)
			}
			if rule.Kind == virtualtopic.Forward {
				p.chooseNames(after, rule)
			}
		})
		p.note(touched)
		p.access(rule, known, touched)
		if rule.Kind == virtualtopic.Proxy || rule.Kind == virtualtopic.Subscribe {
			p.retained(func(after *virtualtopic.Table) { p.sentValues(after, rule) })
		}
	})
	p.listClients()
	return p.Preview
}

func (p *previewer) examine(rules []*virtualtopic.Rule, which string, look func(*virtualtopic.Rule)) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r *virtualtopic.Rule) bool { return r.Draining })
	p.effort = 0
	for i, rule := range rules {
		if i == maxExamined || p.effort > maxEffort {
			// It comes first, where a long list cannot cut it off.
			p.Warnings = slices.Insert(p.Warnings, 0, fmt.Sprintf("only the first %d of the %d %s rules were looked into", i, len(rules), which))
			return
		}
		look(rule)
	}
}

// clientsOf lists the clients with sessions that a bind or subscribe rule is for.
func (p *previewer) clientsOf(rule *virtualtopic.Rule) (clients []virtualtopic.Client) {
	if rule.Kind != virtualtopic.Bind && rule.Kind != virtualtopic.Subscribe {
		return nil
	}
	b := p.broker
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	add := func(r *resident) {
		if p.effort++; r != nil && rule.IsFor(r.record.Client) {
			clients = append(clients, r.record.Client)
		}
	}
	if id, exact := rule.OnlyFor(); exact {
		add(b.residents[id])
		return clients
	}
	clients = make([]virtualtopic.Client, 0, len(b.residents))
	for _, r := range b.residents {
		add(r)
	}
	return clients
}

// touch lists the clients that a rule of table bears on, and reports whether its messages get to anyone.
func (p *previewer) touch(table *virtualtopic.Table, rule *virtualtopic.Rule, known []virtualtopic.Client) (touched []virtualtopic.Client, heard bool) {
	subs := &p.broker.subscriptions
	var filters []string
	switch rule.Kind {
	case virtualtopic.Push:
		heard = true
	case virtualtopic.Subscribe:
		for who := range subs.SubscribersOf(rule) {
			touched, heard = append(touched, who), true
		}
	case virtualtopic.Split:
		for _, id := range sortedKeys(rule.Weights) {
			touched = append(touched, cmp.Or(subs.ClientByID(id), virtualtopic.Client{ID: id}))
			listens, weight := table.IsSubscribed(subs, id, rule.Filter()), rule.Weights[id]
			if heard = heard || listens && weight > 0; !listens && weight > 0 && p.change.IsNew(rule) {
				p.warn("%s is not subscribed to %s, and is skipped until it is", id, rule.Topic)
			}
		}
	case virtualtopic.Proxy:
		heard, filters = true, []string{rule.Filter()}
	case virtualtopic.Bind:
		touched, filters = slices.Clone(known), rule.Targets()
		if _, exact := rule.OnlyFor(); exact && len(known) == 1 {
			filters = rule.ActualFilters(known[0])
		}
		if !virtualtopic.IsMine(rule.From) { // these would no longer hear its clients
			losers, _ := table.Receivers(subs, rule.Filter())
			touched = append(touched, losers...)
		}
	default:
		filters = rule.Targets()
	}
	for _, filter := range filters {
		clients, further := table.Receivers(subs, filter)
		touched, heard = append(touched, clients...), heard || further || len(clients) > 0
	}
	return touched, heard
}

func (p *previewer) note(touched []virtualtopic.Client) {
	if p.effort += len(touched); len(p.clients) == 0 {
		p.clients = make(map[string]bool, len(touched))
	}
	for _, who := range touched {
		p.clients[who.ID] = true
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
func (p *previewer) removal(rule *virtualtopic.Rule) {
	if lent := lending(rule); lent != "" && p.broker.Policy().ACL() != nil {
		addShort(&p.Access, "the users "+rule.User+" would no longer "+lent+" through "+rule.ID())
	}
	if rule.Kind != virtualtopic.Forward || p.goesOn[rule.Lineage] {
		return
	}
	seen, _ := p.broker.oldNameUsers(rule)
	users := slices.Sorted(maps.Keys(seen))
	for _, id := range users {
		p.clients[id] = true
	}
	if p.effort += len(users); len(users) > 0 {
		p.warn("the old name of %s would be a topic of its own again, and clients still use it: %d, such as %s", rule, len(users), users[0])
	}
}

func (p *previewer) listClients() {
	all, backlogged := make([]string, 0, len(p.clients)), []string(nil)
	for id := range p.clients {
		all = append(all, id)
		if r := p.broker.resident(id); r != nil && r.Queued() > 0 {
			backlogged = append(backlogged, id)
		}
	}
	p.Clients, p.ClientCount = page.First(all, maxPreviewed), len(all)
	for _, id := range page.First(backlogged, maxPreviewed) {
		if r := p.broker.resident(id); r != nil {
			addShort(&p.Queues, TouchedQueue{id, int64(r.Queued()), "keeps its messages, under the names that they have"})
		}
	}
	place := map[bool]int{true: 0, false: 1}
	slices.SortFunc(p.Retained, func(a, b TouchedValue) int {
		return cmp.Or(place[a.Clash]-place[b.Clash], cmp.Compare(a.Topic, b.Topic))
	})
}
