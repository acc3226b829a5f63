// Package access decides who may log in and which names they may use, from password
// and ACL files in Mosquitto's formats.
//
// A Policy is read whole or not at all, and its answers never change: a reload makes a
// new one. It is safe for concurrent use. A deny wins over every grant. Slow password
// hashes take turns on half of the processors, so logins cannot crowd out connected
// clients. No error holds a password or a hash.
package access

import (
	"bytes"
	"context"
	"errors"
	"net/netip"

	"github.com/vtmq/vtmq/internal/message"
)

// Settings is the auth section of the configuration, or one of its realms. Either file may be left out.
type Settings struct {
	PasswordFile   string   `yaml:"password_file" is:"path"`
	ACLFile        string   `yaml:"acl_file" is:"path"`
	Operators      []string `yaml:"operators"`
	AllowAnonymous bool     `yaml:"allow_anonymous"`
	// HookLogins leaves the clients that neither the password file nor a certificate names to the
	// authentication hooks of a program that embeds the broker. They are never operators.
	HookLogins bool `yaml:"-"`
}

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
}

// A Login is who a client turned out to be. Its User includes the realm, and is otherwise empty for an anonymous client.
type Login struct {
	User     string
	Operator bool
	// Tenant is empty for a client that has none, as an operator always is.
	Tenant string
	// ByHook is set if nothing has verified User, so that the login holds only if a hook accepts it.
	ByHook bool

	presented *presented // behind a pointer, so that printing a Login shows no password
}

// presented is what Renew needs to check a login again.
type presented struct {
	credentials Credentials
	matched     string // the encoded hash that the password matched, if one was checked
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
	p := &Policy{allowAnonymous: s.AllowAnonymous, hookLogins: s.HookLogins, passwordFile: s.PasswordFile, operators: make(map[string]bool)}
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
	if s.ACLFile != "" {
		if p.acl, err = load("ACL file", s.ACLFile, parseACL); err != nil {
			return nil, err
		}
	}
	return p, nil
}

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

// ACL covers the realms too. It is nil when everything is allowed. Check for that before putting it in an interface.
func (p *Policy) ACL() *ACL { return p.acl }

// Login checks a client's credentials. Its error is a *message.Refusal: BadLogin,
// NotAuthorized for an anonymous client that is not allowed, or ServerUnavailable if
// the password got no turn to be checked.
func (p *Policy) Login(ctx context.Context, c Credentials) (Login, error) {
	c.Password = bytes.Clone(c.Password) // the Login outlives the caller's buffer
	return p.check(ctx, presented{credentials: c}, newLogin)
}

// Renew checks against p a login that an earlier policy gave. It hashes only if the user's
// hash has changed, and then waits for its turn until ctx ends. The user of a connection
// cannot change, so a login that p would give another User is refused.
func (p *Policy) Renew(ctx context.Context, old Login) (Login, error) {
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
		if !p.allowAnonymous {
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
