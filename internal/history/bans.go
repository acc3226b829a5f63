package history

import (
	"errors"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// BanChange takes back what the change did to a ban, given the one in force now. A ban that has run out does not come back.
func (u Undo) BanChange(present *storage.Ban) (storage.BanChange, error) {
	now, c := time.Now(), u.Ban
	if !c.After.InForce(now).EndsWith(present) {
		return storage.BanChange{}, u.refuse(errors.New("the ban has changed since"), func(later *storage.Change) bool {
			return later.Ban != nil && later.Ban.Target == c.Target
		})
	}
	return storage.BanChange{Target: c.Target, Before: present, After: c.Before.InForce(now)}, nil
}
