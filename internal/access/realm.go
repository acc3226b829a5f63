package access

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
)

// The Policy of the auth section holds one for each realm. A connection logs in by that of its listener. From then on
// its user names the realm, as package message describes, so the one ACL can tell whose file applies.

// LoadRealms is Load with the realms as well. ofListener has the realm of each listener, which is empty for the auth section.
func LoadRealms(auth *Settings, realms map[string]Settings, ofListener []string) (*Policy, error) {
	p, err := Load(auth)
	if err != nil || len(realms) == 0 {
		return p, err
	}
	p.realms, p.ofListener = map[string]*Policy{}, ofListener
	acls, limited := map[string]*ACL{}, p.acl != nil
	for _, name := range slices.Sorted(maps.Keys(realms)) {
		realm, err := Load(new(realms[name]))
		if err != nil {
			return nil, fmt.Errorf("realm %s: %w", name, err)
		}
		realm.realm, p.realms[name], acls[name], limited = name, realm, realm.acl, limited || realm.acl != nil
	}
	if limited {
		if p.acl == nil {
			p.acl = &ACL{unlimited: true}
		}
		p.acl.realms = acls
	}
	return p, nil
}

// OfListener returns the policy that decides on the logins of a listener, by its place in the configuration.
func (p *Policy) OfListener(index int) *Policy {
	if p.realms == nil {
		return p
	}
	return p.Realm(p.ofListener[index])
}

// Realm returns the policy of a realm, or nil if there is no such realm. That of the empty name is p.
func (p *Policy) Realm(name string) *Policy {
	if name == "" {
		return p
	}
	return p.realms[name]
}

// UserFor returns the user that a verified name stands for. It refuses one that would pass for the embedding program, or
// for the user of a realm.
func (p *Policy) UserFor(name string) (string, error) {
	if name == InProcessUser {
		return "", errBadLogin
	}
	if realm, _ := message.SplitUser(name); realm != "" && p.realm == "" {
		return "", message.Refuse(message.BadLogin, "a user name cannot begin with %s, which marks the users of a realm", message.RealmUser(realm, ""))
	}
	return message.RealmUser(p.realm, name), nil
}

// CheckRealm refuses a user whose realm p does not have, so that its rights are not known. The nodes of a cluster can differ in that.
func (p *Policy) CheckRealm(user string) error {
	if realm, _ := message.SplitUser(user); !p.open && p.Realm(realm) == nil {
		return message.Refuse(message.ServerUnavailable, "the config of the broker that holds the sessions has no realm %s", realm)
	}
	return nil
}

// MayTakeOver reports whether a client of one user may have the session of another. Apart from the owner itself, that is the same
// name in a realm with the same password file. A session whose realm is gone would be nobody's, so it goes to the same name too.
func (p *Policy) MayTakeOver(owner, user string) bool {
	if owner == user || p.Open() {
		return true
	}
	ownerRealm, ownerName := message.SplitUser(owner)
	realm, name := message.SplitUser(user)
	was, is := p.Realm(ownerRealm), p.Realm(realm)
	return name == ownerName && is != nil && (was == nil || was.HasPassword(name) && was.passwordFile != "" && was.passwordFile == is.passwordFile)
}

// LoginOperator is Login for the HTTP port, which belongs to no realm and so takes the operators of them all.
func (p *Policy) LoginOperator(ctx context.Context, c Credentials) (Login, error) {
	c.OnlyOperator = true
	login, err := p.Login(ctx, c)
	for _, name := range slices.Sorted(maps.Keys(p.realms)) {
		switch realm := p.realms[name]; {
		case login.Operator:
		case realm.operators[c.User] && realm.HasPassword(c.User):
			login, err = realm.Login(ctx, c)
		case !realm.HasPassword(c.User):
			if other, _ := realm.askMethods(ctx, presented{credentials: c}); other.Operator {
				return other, nil
			}
		}
	}
	return login, err
}

// noRights is the ACL of a realm that the configuration no longer has, for the sessions and wills that it has left.
var noRights ACL

// of returns the file that applies to a user, with the name that the user has in it. It is nil if everything is allowed.
func (a *ACL) of(user string) (_ *ACL, name string) {
	realm, name := message.SplitUser(user)
	switch file, exists := a.realms[realm]; {
	case exists:
		return file, name
	case realm != "":
		return &noRights, name
	case a.unlimited:
		return nil, name
	}
	return a, name
}
