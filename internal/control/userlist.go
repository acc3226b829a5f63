package control

import (
	"strings"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// UsersCommand lists the stored users.
const UsersCommand = "users"

var usersCommand = &Command{
	Name: UsersCommand, run: paged(defaultPage, (*Service).listUsers),
	Summary: "List the stored users",
	Example: "vtmq users\nvtmq users 'sensor-*' --tenant acme",
	Fields: []Field{
		{Name: "user", Help: "only this user; * matches any text", Positional: true},
		{Name: "tenant", Help: "only those of this tenant"},
		searchField, limitField, cursorField,
	},
}

// A UserView is a stored user without its hash.
type UserView struct {
	User     string `json:"user"`
	Tenant   string `json:"tenant,omitempty"`
	Operator bool   `json:"operator,omitempty"`
	// ACL is left out for a user with no lines of its own.
	ACL []string `json:"acl,omitzero"`
}

func (s *Service) listUsers(l listing) (Reply, error) {
	if !s.broker.Policy().HasAuth() {
		return Reply{}, errNoAuth
	}
	revision, named, search := s.broker.Admin.Revision(), virtualtopic.Glob(l.User), l.search()
	users := s.broker.Admin.Users(func(u *storage.User) bool {
		return named(u.Name) && (l.Tenant == "" || u.Tenant == l.Tenant) && (search.Finds(u.Name, u.Tenant) || search.Finds(u.ACL...))
	})
	found := page.Of(users, l.limit,
		func(u *storage.User) bool { return u.Name > l.Cursor },
		func(a, b *storage.User) int { return strings.Compare(a.Name, b.Name) })
	reply := replyWith(found, func(last *storage.User) string { return last.Name })
	reply.Users, reply.Revision = page.Map(found, func(u *storage.User) UserView { return UserView{u.Name, u.Tenant, u.Operator, u.ACL} }).Items, &revision
	return reply, nil
}
