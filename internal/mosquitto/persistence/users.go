package persistence

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
)

// A Listener says how the new broker logs in the clients of one of Mosquitto's listeners.
type Listener struct {
	Port uint16
	// Realm is empty for the top-level auth.
	Realm string
	// Named is set if clients are logged in by name, and Anonymous if they may come without one.
	Named, Anonymous bool
}

// unknownRealm is one that the config does not have, so its users have no rights.
const unknownRealm = "unknown-listener"

// A login is the user that a session is stored with.
type login struct {
	user string
	// inDoubt is set if its client may log in as another, and noRights if it is not even known in which realm.
	inDoubt, noRights bool
}

// loginOf works out the login of a client that Mosquitto knew by a port and a name. It considers each listener that
// the client may have used. If nameInDoubt is set, the client may really have had another name, or none.
func loginOf(listeners []Listener, port uint16, name string, nameInDoubt bool) login {
	listeners = narrow(listeners, func(l Listener) bool { return l.Port == port })
	listeners = narrow(listeners, func(l Listener) bool { return l.Anonymous || name != "" || nameInDoubt })
	if len(listeners) == 0 {
		return login{}
	}
	some := func(is func(Listener) bool) bool { return slices.ContainsFunc(listeners, is) }
	realm, unknown := listeners[0].Realm, login{user: message.RealmUser(unknownRealm, name), inDoubt: true, noRights: true}
	switch realmInName, _ := message.SplitUser(name); {
	case some(func(l Listener) bool { return l.Realm != realm }):
		return unknown
	case !some(func(l Listener) bool { return l.Named }):
		return login{user: message.RealmUser(realm, "")}
	case realm == "" && realmInName != "": // it would pass for the user of that realm
		return unknown
	case name == "":
		return login{user: message.RealmUser(realm, ""), inDoubt: nameInDoubt || !some(func(l Listener) bool { return l.Anonymous })}
	}
	return login{user: message.RealmUser(realm, name), inDoubt: some(func(l Listener) bool { return !l.Named || l.Anonymous && nameInDoubt })}
}

// narrow keeps the listeners that fit, unless none does.
func narrow(listeners []Listener, fits func(Listener) bool) []Listener {
	if !slices.ContainsFunc(listeners, fits) {
		return listeners
	}
	return slices.DeleteFunc(slices.Clone(listeners), func(l Listener) bool { return !fits(l) })
}

// logins returns that of each client.
//
// Version 5 has neither names nor ports, and later releases of 2.0 forget the port when a client disconnects. Mosquitto 1.6.11 to 2.0.11 do not clear the record between two
// sessions, so one that has no name or listener is written with those of the session before it, each time with the
// bytes of the name's length and of the port swapped. A name that is too long in this way holds a NUL. One that is
// swapped back cannot be told from a true one, and neither can one that Mosquitto has loaded and saved again.
func (im *importer) logins() []login {
	uses := map[string]int{}
	for _, c := range im.db.clients {
		uses[c.user]++
	}
	logins := make([]login, len(im.db.clients))
	var previousPort uint16
	for i, c := range im.db.clients {
		name, port := c.user, c.port
		if strings.Contains(name, "\x00") {
			name = ""
		}
		if port == bits.ReverseBytes16(previousPort) && port != previousPort {
			port = 0
		}
		previousPort = c.port
		logins[i] = loginOf(im.Listeners, port, name, im.db.version == oldestVersion || name != "" && uses[name] > 1)
	}
	return logins
}
