package history

import (
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/storage"
)

// UserChanges take back what the change did to users, unless one of those has been changed since.
func (u Undo) UserChanges(present func(name string) *storage.User) (back []storage.UserChange, _ error) {
	for _, c := range u.Users {
		if name := c.Name(); !c.After.Equal(present(name)) {
			return nil, u.refuse(fmt.Errorf("the user %s has changed since", name), func(later *storage.Change) bool {
				return slices.ContainsFunc(later.Users, func(other storage.UserChange) bool { return other.Name() == name })
			})
		}
		back = append(back, storage.UserChange{Before: c.After, After: c.Before})
	}
	return back, nil
}
