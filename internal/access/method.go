package access

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A Method is a way to log in that comes after the password file. The first that does not pass decides.
type Method interface {
	Kind() message.LoginMethod
	// Login returns ErrPass for credentials that are not of its kind. Any other error refuses the client.
	Login(context.Context, Credentials) (Identity, error)
	// Renew checks, after a reload, an identity that a method of the same kind gave.
	Renew(context.Context, Credentials, Identity) (Identity, error)
}

// ErrPass leaves a client to the next method.
var ErrPass = errors.New("the credentials are for another method")

var errNameTaken = message.Refuse(message.NotAuthorized, "the user name belongs to a login of another kind")

// An Identity is who a Method has found a client to be.
type Identity struct {
	// Name is without the realm.
	Name, Tenant string
	// ACL is nil if the login brings no lines of its own.
	ACL []string
	// Expires is zero for a login that lasts.
	Expires time.Time
	// Operator and Stamp are for a stored user. The settings say which other names are operators.
	Operator bool
	Stamp    string
	// Source is for the method itself, which is given it again by Renew.
	Source string
}

// WithMethods returns the policy with the methods that open makes for the auth section, and for each realm.
func (p *Policy) WithMethods(open func(realm string, s *Settings) ([]Method, error)) (_ *Policy, err error) {
	if p.open {
		return p, nil
	}
	with := *p
	if with.methods, err = open(p.realm, p.settings); err != nil {
		return nil, err
	}
	with.realms = maps.Clone(p.realms)
	for name, realm := range p.realms {
		if with.realms[name], err = realm.WithMethods(open); err != nil {
			return nil, fmt.Errorf("realm %s: %w", name, err)
		}
	}
	return &with, nil
}

// askMethods returns ErrPass if none of them decides.
func (p *Policy) askMethods(ctx context.Context, given presented) (Login, error) {
	for _, method := range p.methods {
		identity, err := method.Login(ctx, given.credentials)
		if err == nil {
			return p.admit(method.Kind(), identity, given)
		} else if !errors.Is(err, ErrPass) {
			return Login{}, message.AsRefusal(err, message.ServerUnavailable)
		}
	}
	return Login{}, ErrPass
}

// renewAdmission is Renew for a login that a method gave. It must come out the same in all that the session has of it.
func (p *Policy) renewAdmission(ctx context.Context, old Login) (Login, error) {
	kind, given := old.Admission.Method, *old.presented
	at := slices.IndexFunc(p.methods, func(m Method) bool { return m.Kind() == kind })
	if at < 0 || p.HasPassword(given.credentials.User) {
		return Login{}, ErrLoginGone
	}
	identity, err := p.methods[at].Renew(ctx, given.credentials, *given.identity)
	if err != nil {
		return Login{}, err
	}
	login, err := p.admit(kind, identity, given)
	if err == nil && (login.User != old.User || login.Tenant != old.Tenant || !sameLines(login.Admission.ACL, old.Admission.ACL)) {
		return Login{}, ErrLoginGone
	}
	return login, err
}

func sameLines(a, b []string) bool { return (a == nil) == (b == nil) && slices.Equal(a, b) }

// admit checks what a method has found. A token or a service chooses its names freely, so it gets neither the name
// of a user in the password file nor that of an operator, unless its own settings list that name.
func (p *Policy) admit(kind message.LoginMethod, id Identity, given presented) (Login, error) {
	if kind != message.ByStoredUser {
		if err := id.check(); err != nil {
			return Login{}, message.Refuse(message.BadLogin, "the %s gave a login that cannot be used: %v", kind, err)
		}
		id.Operator = id.Tenant == "" && p.settings.isOperator(kind, id.Name)
		if !id.Operator && (p.HasPassword(id.Name) || p.operators[id.Name]) {
			return Login{}, errNameTaken
		}
	}
	user, err := p.UserFor(id.Name)
	if err != nil {
		return Login{}, err
	}
	given.identity = &id
	return Login{
		User: user, Tenant: id.Tenant, Operator: id.Operator, Expires: id.Expires, presented: &given,
		Admission: &message.Admission{Method: kind, ACL: id.ACL, Stamp: id.Stamp},
	}, nil
}

func (id Identity) check() error {
	if id.Name == "" || len(id.Name) > MaxCredential || topic.CheckText(id.Name) != nil {
		return errors.New("the user name is empty, too long or not text")
	}
	return id.CheckRights()
}

// CheckRights refuses a tenant or lines that cannot be used.
func (id Identity) CheckRights() error {
	if id.Tenant != "" {
		if err := topic.CheckTenant(id.Tenant); err != nil {
			return err
		}
	}
	return CheckLines(id.ACL)
}
