package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// The counts of splits, pushes and proxies are saved often, so that they add up after a
	// crash. There can be very many other rules, so theirs wait longer.
	saveBacklogsEvery = time.Second
	saveCountsEvery   = time.Minute
)

func count(rules []*virtualtopic.Rule, messages int64) {
	for _, rule := range rules {
		rule.Counts.Messages.Add(messages)
	}
}

// noteArrival lists the rules that take a plan's messages to a topic.
func (pl *plan) noteArrival(to virtualtopic.Topic) {
	if pl.rules = append(pl.rules, to.Copies...); to.Bind != nil {
		pl.rules = append(pl.rules, to.Bind)
	}
	if pl.rules = append(pl.rules, to.Forwards...); len(to.Names) > 1 && len(to.Copies) == 0 {
		r := renaming{topic: to}
		for _, forward := range to.Forwards {
			r.forwards = append(r.forwards, forward.Lineage)
		}
		pl.renamings = append(pl.renamings, r)
	}
}

// noteDelivery lists the rules that take them on to a client.
func (pl *plan) noteDelivery(table *virtualtopic.Table, to virtualtopic.Topic, d virtualtopic.Delivery) {
	pl.rules = append(pl.rules, d.Rules...)
	if name := cmp.Or(d.Via.Source, d.Name); name != to.Actual() && name != pl.lastFollowed {
		pl.lastFollowed = name
		table.Follow(name, func(rule *virtualtopic.Rule, _, _ string) { pl.rules = append(pl.rules, rule) })
	}
}

// settleRules has each rule count a message once.
func (pl *plan) settleRules() {
	slices.SortFunc(pl.rules, func(a, b *virtualtopic.Rule) int { return cmp.Compare(a.Number, b.Number) })
	pl.rules = slices.Clone(slices.Compact(pl.rules))
}

// use counts one message by a plan. Shared counters are touched only at the next flush.
func (p *publisher) use(pl *plan) {
	if pl.uncounted++; pl.uncounted == 1 {
		p.used = append(p.used, pl)
	}
}

// flush writes out what the publisher has caused to be sent. It must be called before blocking.
func (p *publisher) flush() {
	for i, pl := range p.used {
		count(pl.rules, pl.uncounted)
		for i := range pl.asked {
			if step := &pl.asked[i]; step.answer == unknown {
				p.broker.countFailures(&step.Test, pl.uncounted)
			}
		}
		if window := p.broker.watch.window.Load(); window != 0 && (!p.isBroker() || p.remote != "") {
			p.report(pl, window)
		}
		pl.uncounted, p.used[i] = 0, nil
	}
	p.used = p.used[:0]
	p.publication.Out.Flush()
}

// saveCounts saves what has changed for those of rules that are not a client's own.
func (b *Broker) saveCounts(rules func() []*virtualtopic.Rule) {
	b.editMu.Lock()
	defer b.editMu.Unlock()
	if b.diskFull() == nil {
		for _, rule := range rules() {
			b.saveTally(rule)
		}
	}
}

// saveTally needs editMu.
func (b *Broker) saveTally(rule *virtualtopic.Rule) {
	saved := b.tallies[rule.Lineage]
	saved.Lineage = rule.Lineage
	tally := saved
	tally.Messages, tally.Failures = rule.Counts.Messages.Load(), rule.Counts.Failures.Load()
	if backlog := b.Backlog(rule); backlog != nil {
		tally.Delivered, tally.Dropped = backlog.Delivered, backlog.Dropped
	}
	if tally != saved && !rule.Owner.IsClient() {
		b.putTally(tally)
	}
}

func (b *Broker) putTally(tally storage.RuleCounts) storage.Ticket {
	b.tallies[tally.Lineage] = tally
	return b.store.SaveRuleCounts(tally)
}

func (b *Broker) forgetTally(line uint64) {
	if _, saved := b.tallies[line]; saved {
		delete(b.tallies, line)
		b.store.DeleteRuleCounts(line)
	}
}

// queueingRules lists the splits, pushes and proxies. editMu or routeMu is held.
func (b *Broker) queueingRules() []*virtualtopic.Rule {
	rules := b.rules.OutboundRules()
	for _, p := range b.splits {
		rules = append(rules, p.rule)
	}
	return rules
}
