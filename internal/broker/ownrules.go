package broker

import (
	"time"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// OwnRuleLifetime is how long a client's own rules outlast its last connection.
const OwnRuleLifetime = 30 * 24 * time.Hour

// AssignedIDNote tells a client with no ID of its own how long its rules last.
const AssignedIDNote = "the broker assigned this client's ID, so its rules end with the connection; connect with an ID to keep them"

// noteOwners starts the clock for the clients that are making rules of their own.
func (b *Broker) noteOwners(rules []*virtualtopic.Rule) {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	for _, rule := range rules {
		if rule.Owner.IsClient() {
			b.seen[rule.OwnerClient()] = time.Time{}
			b.noteSeen(rule.OwnerClient())
			if c := b.connected(rule.OwnerClient()); c != nil && c.Assigned {
				b.log.Info(AssignedIDNote, "client", c.ID, "id", rule.ID())
			}
		}
	}
}

// noteSeen restarts a client's clock, if it has one. lifeMu is held.
func (b *Broker) noteSeen(who virtualtopic.Client) {
	if _, owns := b.seen[who]; !owns {
		return
	}
	now := time.Now()
	if c := b.connected(who); c != nil && c.Assigned {
		now = time.Time{} // so that the rules end at the next start if the broker crashes
	}
	b.seen[who] = now
	b.store.SaveLastSeen(storage.LastSeen{Client: who, At: now})
}

func (b *Broker) connected(who virtualtopic.Client) *Client {
	if r := b.residents[who.ID]; r != nil && r.client != nil && r.client.Client == who {
		return r.client
	}
	return nil
}

// endOwnRules removes the rules of a client whose ID was assigned.
func (b *Broker) endOwnRules(who virtualtopic.Client) {
	b.lifeMu.Lock()
	_, owns := b.seen[who]
	b.lifeMu.Unlock()
	if owns {
		if err := b.removeOwnRules([]virtualtopic.Client{who}); err != nil {
			b.log.Error("cannot end a client's rules", "client", who.ID, "error", err)
		}
	}
}

// expireOwnRules removes the rules of clients that have not been seen for OwnRuleLifetime.
func (b *Broker) expireOwnRules(now time.Time) error {
	var gone []virtualtopic.Client
	b.lifeMu.Lock()
	for who, at := range b.seen {
		if b.connected(who) != nil {
			b.noteSeen(who)
		} else if now.Sub(at) > OwnRuleLifetime {
			gone = append(gone, who)
		}
	}
	b.lifeMu.Unlock()
	return b.removeOwnRules(gone)
}

func (b *Broker) removeOwnRules(owners []virtualtopic.Client) error {
	_, err := b.edit(Order{}, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		for _, who := range owners {
			edit.Remove = append(edit.Remove, table.MadeBy(who)...)
		}
		return edit, nil
	})
	if err != nil {
		return err
	}
	b.editMu.Lock()
	defer b.editMu.Unlock()
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	for _, who := range owners {
		if len(b.rules.MadeBy(who)) == 0 {
			delete(b.seen, who)
			b.store.DeleteLastSeen(who)
		}
	}
	return nil
}
