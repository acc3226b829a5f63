package storage

import (
	"net/netip"
	"time"
)

// A BanTarget is what is banned. Exactly one of its fields is set.
type BanTarget struct {
	Client  string       `json:"client,omitempty"`
	User    string       `json:"user,omitempty"`
	Address netip.Prefix `json:"address,omitzero"`
}

// Kind returns the name of the field that is set, and its value.
func (t BanTarget) Kind() (kind, name string) {
	switch {
	case t.Client != "":
		return "client", t.Client
	case t.User != "":
		return "user", t.User
	case t.Address.IsSingleIP():
		return "address", t.Address.Addr().String()
	}
	return "address", t.Address.String()
}

func (t BanTarget) String() string {
	kind, name := t.Kind()
	return kind + " " + name
}

// A Ban keeps its target from connecting. It is never changed once it has been saved.
type Ban struct {
	BanTarget
	Who   string    `json:"who"`
	Since time.Time `json:"since"`
	// Until is zero for a ban that lasts.
	Until time.Time `json:"until,omitzero"`
}

// InForce returns the ban, or nil if it is nil or has run out.
func (b *Ban) InForce(now time.Time) *Ban {
	if b == nil || !b.Until.IsZero() && !now.Before(b.Until) {
		return nil
	}
	return b
}

// EndsWith reports whether two bans last as long, or are both nil.
func (b *Ban) EndsWith(other *Ban) bool {
	return b == other || b != nil && other != nil && b.Until.Equal(other.Until)
}

// A BanChange begins, replaces or ends the ban of a target. Nil is no ban.
type BanChange struct {
	Target BanTarget `json:"target"`
	Before *Ban      `json:"before,omitempty"`
	After  *Ban      `json:"after,omitempty"`
}

// SaveBan implements Users.
func (s *Store) SaveBan(c BanChange) Ticket {
	var record []byte
	if c.After != nil {
		record = toJSON(c.After)
	}
	return s.put(textKey(keyBan, c.Target.String()), record)
}
