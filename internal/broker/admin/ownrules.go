package admin

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/virtualtopic"
)

// OwnRuleLifetime is how long a client's own rules outlast its last connection.
const OwnRuleLifetime = 30 * 24 * time.Hour

// AssignedIDNote tells a client with no ID of its own how long its rules last.
const AssignedIDNote = "the broker assigned this client's ID, so its rules end with the connection; connect with an ID to keep them"

// ExpireOwnRules removes the rules of clients that have not been connected for OwnRuleLifetime.
func (a *Admin) ExpireOwnRules(now time.Time) error {
	return a.RemoveOwnRules(a.o.Registry.OwnersGoneSince(now.Add(-OwnRuleLifetime))...)
}

// RemoveOwnRules removes all that some clients have made or learned.
func (a *Admin) RemoveOwnRules(owners ...virtualtopic.Client) error {
	_, err := a.edit(Request{}, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		for _, who := range owners {
			edit.Remove = append(edit.Remove, table.MadeBy(who)...)
		}
		return edit, nil
	})
	if err != nil {
		return err
	}
	a.editMu.Lock()
	defer a.editMu.Unlock()
	for _, who := range owners {
		if len(a.o.Rules.MadeBy(who)) == 0 {
			a.o.Registry.RemoveOwner(who)
		}
	}
	return nil
}

// RemoveChildRules removes a client's own rules that narrowed its subscriptions with these names, which have ended.
func (a *Admin) RemoveChildRules(who virtualtopic.Client, names []string) error {
	_, err := a.edit(Request{}, func(*virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		a.o.Router.Read(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
			for _, name := range names {
				for _, orphan := range table.OrphanedRules(subs, who, name) {
					for _, rule := range removable(append(table.Children(orphan), orphan), false) {
						if !slices.Contains(edit.Remove, rule) {
							edit.Remove = append(edit.Remove, rule)
						}
					}
				}
			}
		})
		return edit, nil
	})
	return err
}
