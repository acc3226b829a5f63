package access

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ErrLoginGone ends a connection whose user has been changed or deleted.
var ErrLoginGone = message.Refuse(message.NotAuthorized, "the login is no longer valid")

// Accounts are the rights that are not in the configuration: the stored users, and what each session's login has brought.
// The zero value has none. Reading takes no lock, so an ACL can be asked under any. Whoever changes them has the plans made again.
type Accounts struct {
	// Bans have a lock of their own, and no part in any ACL.
	Bans Bans

	users    sync.Map // *storedUser by name
	sessions sync.Map // *admitted by client ID
	count    atomic.Int64
	inUse    atomic.Bool
}

type storedUser struct {
	*storage.User
	own *ownLines
}

// admitted is the session of a client that has an admission.
type admitted struct {
	user string
	*message.Admission
	own *ownLines
}

// Load takes over what a store holds.
func (a *Accounts) Load(snapshot storage.Snapshot) {
	changes := make([]storage.UserChange, len(snapshot.Users))
	for i, user := range snapshot.Users {
		changes[i].After = user
	}
	a.Change(changes)
	for _, ban := range snapshot.Bans {
		a.Bans.Change(storage.BanChange{Target: ban.BanTarget, After: ban})
	}
	for _, s := range snapshot.Sessions {
		a.SetAdmission(s.Client, s.Admission)
	}
}

// Use says that some client has rights from elsewhere than the files, or is about to. That holds until the next start.
func (a *Accounts) Use() { a.inUse.Store(true) }

// Change puts changes of users in force.
func (a *Accounts) Change(changes []storage.UserChange) {
	parsed := map[string]*ownLines{} // a fleet mostly has the same lines
	for _, c := range changes {
		if a.Use(); c.After == nil {
			a.users.Delete(c.Name())
			a.count.Add(-1)
			continue
		}
		user := &storedUser{User: c.After}
		if lines := c.After.ACL; lines != nil {
			key := strings.Join(lines, "\n")
			if parsed[key] == nil {
				parsed[key] = parseCheckedLines(lines)
			}
			user.own = parsed[key]
		}
		if _, replaced := a.users.Swap(c.Name(), user); !replaced {
			a.count.Add(1)
		}
	}
}

// User returns a stored user, or nil.
func (a *Accounts) User(name string) *storage.User {
	if user := a.user(name); user != nil {
		return user.User
	}
	return nil
}

func (a *Accounts) user(name string) *storedUser {
	found, _ := a.users.Load(name)
	user, _ := found.(*storedUser)
	return user
}

// Count is the number of stored users.
func (a *Accounts) Count() int { return int(a.count.Load()) }

// Users lists the stored users that matches picks, in no particular order.
func (a *Accounts) Users(matches func(*storage.User) bool) (users []*storage.User) {
	for _, found := range a.users.Range {
		if user := found.(*storedUser).User; matches(user) {
			users = append(users, user)
		}
	}
	return users
}

// SetAdmission gives a session the rights of a login, or with nil forgets them. It reports whether they may have changed.
func (a *Accounts) SetAdmission(who virtualtopic.Client, admission *message.Admission) (changed bool) {
	old := a.session(who.ID)
	switch {
	case admission == nil && old == nil:
		return false
	case admission == nil:
		a.sessions.Delete(who.ID)
	case old != nil && old.user == who.User && old.Method == admission.Method && sameLines(old.ACL, admission.ACL):
		return false
	default:
		a.Use()
		a.sessions.Store(who.ID, &admitted{who.User, admission, parseCheckedLines(admission.ACL)})
	}
	return true
}

func (a *Accounts) session(clientID string) *admitted {
	found, _ := a.sessions.Load(clientID)
	session, _ := found.(*admitted)
	return session
}

// A standing is what an ACL needs to know of a client besides its names.
type standing struct {
	own      *ownLines // nil if it has the file's lines
	operator bool
	revoked  bool // its stored user is gone, or has moved to another tenant
}

// standingOf goes by the client's session. A client that has none, as in explain, is taken for the user of that name.
func (a *Accounts) standingOf(realm *Policy, c virtualtopic.Client, name string) standing {
	session := a.session(c.ID)
	if session != nil && session.user != c.User {
		session = nil
	}
	if session != nil && session.Method != message.ByStoredUser {
		return standing{own: session.own, operator: realm.settings.isOperator(session.Method, name)}
	}
	switch user := a.user(c.User); {
	case session == nil && (user == nil || realm.HasPassword(name)):
		return standing{operator: realm.operators[name] && (!realm.hookLogins || realm.HasPassword(name))}
	case user == nil || user.Tenant != c.Tenant():
		return standing{revoked: true}
	default:
		return standing{own: user.own, operator: user.Operator}
	}
}

// CheckLogin refuses a login that the edge has accepted, if the stored users now say otherwise: its user has changed
// since, or it came by another method under a stored user's name.
func (a *Accounts) CheckLogin(p *Policy, user string, admission *message.Admission) error {
	realmName, name := message.SplitUser(user)
	stored, realm := a.User(user), p.Realm(realmName)
	switch {
	case p.open && admission != nil:
		return message.Refuse(message.ServerUnavailable, "the config of the broker that holds the sessions has no auth section")
	case admission != nil && admission.Method == message.ByStoredUser:
		if stored == nil || Stamp(stored) != admission.Stamp {
			return ErrLoginGone
		}
	case p.open || stored == nil || realm == nil:
	case admission == nil && !realm.HasPassword(name), admission != nil && !realm.settings.isOperator(admission.Method, name):
		return errNameTaken
	}
	return nil
}

// Stamp changes with all of a user that a connection cannot outlast.
func Stamp(u *storage.User) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t", u.Hash, u.Tenant, u.Operator))
	return hex.EncodeToString(sum[:12])
}
