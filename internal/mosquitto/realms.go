package mosquitto

import (
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

// A realm is the logins and rights that some listeners share. The one with no name is the auth section.
type realm struct {
	name      string
	passwords *passwordCopy // nil with no password file
	acl       *aclCopy      // nil with no ACL
	anonymous bool
	port      int // of its first listener
}

func (t *translation) realmOf(l *conf.Listener, commonNames bool) *realm {
	t.carry(l.Logins...)
	// Mosquitto refuses a certificate that has no common name, and vtmq would take it for an anonymous client's.
	made := realm{passwords: t.copyPasswords(l.PasswordFile), acl: t.copyACL(l.ACLFile), anonymous: l.Anonymous && !commonNames}
	if made.acl != nil && made.acl.namesUsers && made.passwords == nil && !commonNames {
		t.note("%s: On port %d, Mosquitto believes any user name, since there is no password file. vtmq gives such clients the rights of anonymous ones. "+
			"Give the users of the ACL passwords.", l.ACLFile, l.Port)
	}
	for _, r := range t.realms {
		if made.port = r.port; made == *r {
			return r
		}
	}
	made.port = l.Port
	t.realms = append(t.realms, &made)
	return &made
}

// nameRealms puts first the realm that becomes the auth section. An operator needs a password, so that is one with a password file.
func (t *translation) nameRealms() {
	if i := slices.IndexFunc(t.listeners, listener.takesPasswords); i >= 0 {
		first := slices.Index(t.realms, t.listeners[i].realm)
		t.realms[0], t.realms[first] = t.realms[first], t.realms[0]
	}
	taken := map[string]bool{}
	for _, r := range t.realms[min(1, len(t.realms)):] {
		r.name = unusedName(fmt.Sprint("port-", r.port), func(name string) bool { return taken[name] })
		taken[r.name] = true
	}
}

func (r *realm) fields() (fields mapping) {
	if r.passwords != nil {
		fields.add("password_file", r.passwords.name, "from "+r.passwords.source)
	}
	if r.acl != nil {
		fields.add("acl_file", r.acl.name, "from "+r.acl.source)
	}
	fields.add("allow_anonymous", fmt.Sprint(r.anonymous), "")
	return fields
}

func (l listener) takesPasswords() bool { return l.realm.passwords != nil && !l.commonNames }

// describe says in a few words who may connect to a listener.
func (l listener) describe() string {
	r, who := l.realm, "anonymous clients"
	switch {
	case l.commonNames:
		who = "users by their certificates"
	case r.passwords != nil && r.anonymous:
		who = "users in " + r.passwords.name + " and anonymous clients"
	case r.passwords != nil:
		who = "users in " + r.passwords.name
	}
	if !l.commonNames && l.from.TLS() && l.from.Last("require_certificate").True() {
		who += " who have a certificate"
	}
	if r.acl != nil {
		return fmt.Sprintf("%s for %s, with the rights in %s", l.url, who, r.acl.name)
	}
	return fmt.Sprintf("%s for %s, on all topics", l.url, who)
}

// An Operator is the login that the report and config.yaml suggest for commanding the broker.
type Operator struct {
	User, PasswordFile string
	// Port is that of a listener for the operator alone, or 0 if one that is there will do. A password file on
	// listeners that have none would lock out the clients that send a user name which nothing checks.
	Port int
}

func (t *translation) suggestOperator() Operator {
	if passwords := t.realms[0].passwords; slices.ContainsFunc(t.listeners, listener.takesPasswords) {
		return Operator{User: unusedName("admin", func(name string) bool { return passwords.users[name] }), PasswordFile: passwords.name}
	}
	o := Operator{User: "admin", PasswordFile: "operators", Port: 1884}
	for slices.ContainsFunc(t.from.Listeners, func(l *conf.Listener) bool { return l.Port == o.Port }) {
		o.Port++
	}
	return o
}
