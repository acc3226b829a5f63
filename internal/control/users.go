package control

import (
	"errors"
	"fmt"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/virtualtopic"
)

// UserCommand sets a stored user.
const UserCommand = "user"

var userCommand = &Command{
	Name: UserCommand, run: (*Service).setUser,
	Summary: "Add, change or delete a stored user",
	Help: "The password is asked for, or read from standard input, for a new user or when nothing else is given.\n" +
		"What is left out stays as it is. A change holds at once, for connected clients too.",
	Example: "vtmq user sensor-1 --tenant acme --acl 'topic write sensors/1/#' < secret.txt\nvtmq user ann --operator\nvtmq user sensor-1 --delete",
	Fields: []Field{
		{Name: "user", Help: "the user name; REALM::NAME for a realm's user", Required: true, Positional: true},
		{Name: "password", Help: "the password in plain text"},
		{Name: "hash", Help: "in place of password, its hash as a password file has it"},
		{Name: "acl", Help: "its own rights, as topic and pattern lines of an ACL file; one or several", List: true, MayBeEmpty: true},
		{Name: "tenant", Help: "the tenant that its clients belong to"},
		{Name: "operator", Help: "it may run every command", Flag: true},
		{Name: "replace", Help: "take away the acl, tenant and operator that are not given", Flag: true},
		{Name: "delete", Help: "delete the user", Flag: true},
	},
}

var errNoAuth = errors.New("stored users and bans need an auth section in the config, for without one anyone may connect; " +
	"the smallest is auth: {admin_password: ...}, which makes the operator admin")

func (r *Request) userEdit() admin.UserEdit {
	return admin.UserEdit{
		Name: r.User, Password: r.Password, Hash: r.Hash, Tenant: r.Tenant, ACL: r.ACL,
		Operator: r.Operator, Replace: valueOf(r.Replace), Delete: valueOf(r.Delete),
	}
}

func (s *Service) setUser(c call) (Reply, error) {
	outcome, err := s.changeWithUsers(c, []admin.UserEdit{c.userEdit()}, nil, nil)
	if err == nil && outcome.Summary == "" {
		outcome.Summary = "this user is as given already"
	}
	return s.replyWithNote(outcome, err)
}

// changeWithUsers makes one change of users and rules. A *admin.UserError names a refused edit.
func (s *Service) changeWithUsers(c call, users []admin.UserEdit, remove []string, specs []virtualtopic.Spec) (admin.Result, error) {
	policy := s.broker.Policy()
	if len(users) > 0 && !policy.HasAuth() {
		return admin.Result{}, errNoAuth
	}
	request, quick, err := s.broker.Admin.WithUsers(c.order(), policy, users)
	if err != nil {
		return admin.Result{}, err
	}
	outcome, err := s.broker.Admin.ChangeRules(request, remove, specs)
	if quick {
		outcome.Summary += fmt.Sprintf("; more than %d passwords at once are hashed with PBKDF2, which suits only long random ones", access.MaxSlowPasswords)
	}
	return outcome, err
}
