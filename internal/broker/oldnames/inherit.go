package oldnames

import (
	"slices"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Inherit gives a new forward those publishers of a removed one whose names it has taken over. Otherwise it would
// seem unused until each had published again.
func (t *Tracker) Inherit(forward, removed *virtualtopic.Rule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, p := range t.byLineage[removed.Lineage] {
		names := slices.DeleteFunc(slices.Clone(p.Names), func(name string) bool { return !forward.Matches(name) })
		if len(names) > 0 && t.byLineage[forward.Lineage][id] == nil && t.publishers < maxPublishers {
			heir := t.addPublisher(storage.OldName{Lineage: forward.Lineage, Client: id, Names: names, At: p.At, OnNewName: p.OnNewName})
			t.store.SaveOldName(heir.OldName)
		}
	}
}
