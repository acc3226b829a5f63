package inspect

import (
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// countTenant adds a session to its tenant's figures, if it has one.
func (in *Inspector) countTenant(all map[string]*stats.TenantFigures, q queueState) {
	tenant := topic.TenantOf(q.name)
	if q.session == nil || tenant == "" {
		return
	}
	label := in.o.Tenants.Label(tenant)
	if all[label] == nil {
		all[label] = new(stats.TenantFigures)
	}
	f := all[label]
	if f.Sessions, f.Queued, f.QueuedBytes = f.Sessions+1, f.Queued+int64(q.length), f.QueuedBytes+q.bytes; q.session.Online() {
		f.Connected++
	}
}

// namedRules has the figures of the first names that operators have given to rules.
func (in *Inspector) namedRules() (all []stats.RuleFigures) {
	var rules []*virtualtopic.Rule
	in.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) { rules = table.NamedByOperators() })
	places := map[stats.RuleName]int{}
	for _, rule := range rules {
		name := stats.RuleName{Kind: rule.Kind, Name: rule.Name}
		if _, known := places[name]; !known && len(all) == stats.MaxLabels {
			continue
		} else if !known {
			places[name], all = len(all), append(all, stats.RuleFigures{RuleName: name})
		}
		f, messages := &all[places[name]], rule.Counts.Messages.Load()
		if backlog := in.Backlog(rule); backlog != nil {
			if f.Waiting, f.SetAside = f.Waiting+backlog.Waiting, f.SetAside+backlog.SetAside; rule.Kind.HasBacklog() {
				messages = backlog.Accepted
			}
		}
		f.Messages, f.Failures = f.Messages+messages, f.Failures+rule.Counts.Failures.Load()
	}
	return all
}
