package broker

import (
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// configEdit makes the config file's rules in a table be exactly specs.
func configEdit(table *virtualtopic.Table, specs []virtualtopic.Spec) virtualtopic.Edit {
	edit := virtualtopic.Edit{Remove: table.Stale(specs), Make: specs}
	edit.DrainBeforeRemoving()
	return edit
}

// SetConfigRules makes the config file's rules be exactly specs, or changes nothing.
// A refused rule is named by a *virtualtopic.SpecError.
func (b *Broker) SetConfigRules(specs []virtualtopic.Spec) error {
	byFile := Order{Caller: Caller{Client: virtualtopic.Client{User: "the config file"}, Operator: true, Via: viaConfig}, Command: viaConfig}
	_, err := b.edit(byFile, func(table *virtualtopic.Table) (virtualtopic.Edit, error) { return configEdit(table, specs), nil })
	if err != nil {
		return err
	}
	return b.retire()
}

// CheckConfigRules returns the refusal that SetConfigRules would meet on a broker that has loaded stored.
func CheckConfigRules(stored storage.Snapshot, specs []virtualtopic.Spec) error {
	edit := configEdit(stored.Rules, specs)
	edit.Subscriptions = new(virtualtopic.Subscriptions)
	for _, session := range stored.Sessions {
		for _, sub := range session.Subscriptions {
			edit.Subscriptions.Add(session.Client, sub)
		}
	}
	_, err := stored.Rules.Prepare(edit)
	return err
}
