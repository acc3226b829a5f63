package storage

import "slices"

// A User is a stored login. It is never changed once it has been saved.
type User struct {
	// Name includes the realm, if there is one.
	Name     string `json:"name"`
	Hash     string `json:"hash"`
	Tenant   string `json:"tenant,omitempty"`
	Operator bool   `json:"operator,omitempty"`
	// ACL is nil for a user with no lines of its own, which is not the same as an empty list of them.
	ACL []string `json:"acl,omitzero"`
}

// Equal reports whether two users are the same in all, or both nil.
func (u *User) Equal(other *User) bool {
	if u == nil || other == nil {
		return u == other
	}
	return u.Name == other.Name && u.Hash == other.Hash && u.Tenant == other.Tenant && u.Operator == other.Operator && u.SameACL(other)
}

// SameACL reports whether two users have the same lines of their own, or both have none.
func (u *User) SameACL(other *User) bool {
	return (u.ACL == nil) == (other.ACL == nil) && slices.Equal(u.ACL, other.ACL)
}

// A UserChange adds, changes or deletes a user. Nil is no user.
type UserChange struct {
	Before *User `json:"before,omitempty"`
	After  *User `json:"after,omitempty"`
}

// Name is that of the user.
func (c UserChange) Name() string {
	if c.After != nil {
		return c.After.Name
	}
	return c.Before.Name
}

// SaveUser implements Users.
func (s *Store) SaveUser(c UserChange) Ticket {
	if c.After == nil {
		return s.put(textKey(keyUser, c.Name()), nil)
	}
	return s.put(textKey(keyUser, c.Name()), toJSON(c.After))
}
