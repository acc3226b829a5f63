package admin

import (
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// SaveCounts stores how many messages each rule has acted on, apart from clients' own rules.
func (a *Admin) SaveCounts() { a.saveCounts(a.o.Rules.Rules) }

func (a *Admin) saveCounts(rules func() []*virtualtopic.Rule) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	if a.checkDiskSpace() != nil {
		return
	}
	for _, rule := range rules() {
		saved := a.savedCounts[rule.Lineage]
		saved.Lineage = rule.Lineage
		counts := saved
		counts.Messages, counts.Failures = rule.Counts.Messages.Load(), rule.Counts.Failures.Load()
		if backlog := a.o.Router.Backlog(rule).State(); backlog != nil {
			counts.Delivered, counts.Dropped = backlog.Delivered, backlog.Dropped
		}
		if counts != saved && isOperators(rule) {
			a.putCounts(counts)
		}
	}
}

func (a *Admin) putCounts(counts storage.RuleCounts) storage.Ticket {
	a.savedCounts[counts.Lineage] = counts
	return a.o.Store.SaveRuleCounts(counts)
}

func (a *Admin) deleteCounts(lineage uint64) {
	if _, saved := a.savedCounts[lineage]; saved {
		delete(a.savedCounts, lineage)
		a.o.Store.DeleteRuleCounts(lineage)
	}
}
