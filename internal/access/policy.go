// Package access decides who may log in and which names they may use, from password
// and ACL files in Mosquitto's formats, the stored users, and what other methods of login say.
//
// A Policy is read whole or not at all, and its answers never change: a reload makes a
// new one. It is safe for concurrent use. A deny wins over every grant. Slow password
// hashes take turns on half of the processors, so logins cannot crowd out connected
// clients. No error holds a password or a hash.
package access

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// InProcessUser is the user of an embedding program's own Publish and Subscribe. No ACL limits it,
// and no client can log in under it.
const InProcessUser = "$in-process"

// Credentials are what a client presents. An empty User is anonymous.
type Credentials struct {
	User      string
	Password  []byte
	Certified bool // User came from a verified client certificate, so no password is needed
	Source    netip.Addr
	// AskHooks is set if an authentication hook can be asked about the client.
	AskHooks bool
	// ClientID is the one that the client gave, if any.
	ClientID string
	// OnlyOperator is set if the login is of no use unless it is an operator's.
	OnlyOperator bool
}

// A Login is who a client turned out to be. Its User includes the realm, and is otherwise empty for an anonymous client.
type Login struct {
	User     string
	Operator bool
	// Tenant is empty for a client that has none, as an operator always is.
	Tenant string
	// ByHook is set if nothing has verified User, so that the login holds only if a hook accepts it.
	ByHook bool
	// Admission is nil unless a Method has given the login. The connection must end at Expires, unless that is zero.
	Admission *message.Admission
	Expires   time.Time

	presented *presented // behind a pointer, so that printing a Login shows no password
}

// presented is what Renew needs to check a login again.
type presented struct {
	credentials Credentials
	matched     string    // the encoded hash that the password matched, if one was checked
	identity    *Identity // what a method has found, if one has
}

// A Policy holds the users and rights of one reading of the configuration.
type Policy struct {
	open           bool // there is no auth section
	hooked         bool // hooks decide on logins or rights
	hookLogins     bool
	allowAnonymous bool
	operators      map[string]bool
	passwordFile   string
	users          *users // nil with no password file
	acl            *ACL
	settings       *Settings
	methods        []Method

	realm string // empty for the auth section
	// Only the auth section has these, and only if there are realms.
	realms     map[string]*Policy
	ofListener []string
}

// HasPassword reports whether the password file has this user.
func (p *Policy) HasPassword(user string) bool { return p.users != nil && p.users.byName[user] != nil }

// Load reads the files that s names. With a nil s, anyone connects under the user name
// that they claim and is an operator.
func Load(s *Settings) (*Policy, error) {
	if s == nil {
		return &Policy{open: true}, nil
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	p := &Policy{settings: new(*s), allowAnonymous: s.AllowAnonymous, hookLogins: s.HookLogins, passwordFile: s.PasswordFile, operators: make(map[string]bool)}
	for _, name := range s.Operators {
		if name == "" {
			return nil, errors.New("an operator's user name cannot be empty")
		}
		p.operators[name] = true
	}
	var err error
	if s.PasswordFile != "" {
		if p.users, err = load("password file", s.PasswordFile, parseUsers); err != nil {
			return nil, err
		}
	}
	if s.AdminPassword != "" {
		if err := p.addAdmin(s.AdminPassword); err != nil {
			return nil, fmt.Errorf("admin_password: %w", err)
		}
	}
	if s.ACLFile != "" {
		if p.acl, err = load("ACL file", s.ACLFile, parseACL); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// addAdmin makes an operator as if by a line of the password file.
func (p *Policy) addAdmin(password string) error {
	if p.HasPassword(AdminUser) {
		return errors.New("the password file has " + AdminUser + " too")
	}
	if _, err := parseHash(password); errors.Is(err, errNotHashed) {
		password = newHash([]byte(password))
	}
	p.users, p.operators[AdminUser] = cmp.Or(p.users, newUsers()), true
	return p.users.add(AdminUser + ":" + password)
}

// HasAuth reports whether there is an auth section.
func (p *Policy) HasAuth() bool { return !p.open }

// WithHooks returns the policy for a broker that has an authentication or ACL hook. An operator could
// get around such a hook with a rule, so the lack of an auth section then makes nobody an operator.
func (p *Policy) WithHooks() *Policy {
	hooked := *p
	hooked.hooked = true
	return &hooked
}

// Open reports whether anyone may connect and is an operator.
func (p *Policy) Open() bool { return p.open && !p.hooked }

// HookLogins reports whether a login that the policy has verified needs no hook to accept it too.
func (p *Policy) HookLogins() bool { return p.hookLogins }

// ACL has the files alone, those of the realms too. It is nil if there is none. Check for that before putting it in an interface.
func (p *Policy) ACL() *ACL { return p.acl }

// Login checks a client's credentials. Its error is a *message.Refusal: BadLogin,
// NotAuthorized for an anonymous client that is not allowed, or ServerUnavailable if
// the password got no turn to be checked or a method could not be reached.
func (p *Policy) Login(ctx context.Context, c Credentials) (Login, error) {
	c.Password = bytes.Clone(c.Password) // the Login outlives the caller's buffer
	if !p.HasPassword(c.User) {
		if login, err := p.askMethods(ctx, presented{credentials: c}); !errors.Is(err, ErrPass) {
			return login, err
		}
	}
	return p.check(ctx, presented{credentials: c}, newLogin)
}

// Renew checks against p a login that an earlier policy gave. It hashes only if the user's
// hash has changed, and then waits for its turn until ctx ends. The user of a connection
// cannot change, so a login that p would give another User is refused.
func (p *Policy) Renew(ctx context.Context, old Login) (Login, error) {
	if old.Admission != nil {
		return p.renewAdmission(ctx, old)
	}
	_, name := message.SplitUser(old.User)
	given := presented{credentials: Credentials{User: name}}
	if old.presented != nil {
		given = *old.presented
	}
	login, err := p.check(ctx, given, renewal)
	if err == nil && (login.User != old.User || login.ByHook && !old.ByHook) {
		return Login{}, message.Refuse(message.NotAuthorized, "the way that users are verified has changed; log in again")
	}
	return login, err
}

func (p *Policy) check(ctx context.Context, given presented, kind loginKind) (Login, error) {
	c := given.credentials
	switch {
	case c.User == InProcessUser:
		return Login{}, errBadLogin
	case c.AskHooks && (p.open || p.hookLogins && !c.Certified && !p.HasPassword(c.User)):
		return Login{User: message.RealmUser(p.realm, c.User), ByHook: true, presented: &given}, nil
	case p.open:
		return Login{User: c.User, Operator: p.Open(), presented: &given}, nil
	case c.User == "" || !c.Certified && p.users == nil:
		if !p.allowAnonymous && c.User != "" && p.settings.HasLogins() {
			return Login{}, errBadLogin
		} else if !p.allowAnonymous {
			return Login{}, message.Refuse(message.NotAuthorized, "anonymous clients are not allowed")
		}
		return Login{User: message.RealmUser(p.realm, ""), presented: &given}, nil
	case !c.Certified:
		var err error
		if given.matched, err = p.users.verify(ctx, given, kind); err != nil {
			return Login{}, err
		}
	}
	user, err := p.UserFor(c.User)
	if err != nil {
		return Login{}, err
	}
	return Login{User: user, Operator: p.operators[c.User], presented: &given}, nil
}
