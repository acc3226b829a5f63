package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/vtmq/vtmq/internal/message"
)

var (
	errBadLogin = message.Refuse(message.BadLogin, "wrong user name or password")
	errBusy     = message.Refuse(message.ServerUnavailable, "too many logins are waiting; try again later")
)

// users checks passwords against one reading of a password file.
type users struct {
	byName map[string]*account
	all    []*account
	macKey [sha256.Size]byte
	queue  *queue
	// running has the hashes that are being computed, by fingerprint. All who log in with the same name and password meanwhile share one.
	running singleflight.Group
}

type account struct {
	name     string
	hash     hash
	verified atomic.Pointer[fingerprint] // of the password that last matched
}

func (a *account) isVerified(mac fingerprint) bool {
	known := a.verified.Load()
	return known != nil && hmac.Equal(known[:], mac[:])
}

// A fingerprint is a keyed MAC of a user name and a password.
type fingerprint [sha256.Size]byte

func newUsers() *users {
	u := &users{byName: make(map[string]*account), queue: slowHashes}
	rand.Read(u.macKey[:])
	return u
}

func parseUsers(text string) (*users, error) {
	u := newUsers()
	if err := eachLine(text, func(_ int, line string) error { return u.add(line) }); err != nil {
		return nil, err
	}
	return u, nil
}

func (u *users) add(line string) error {
	name, encoded, ok := splitEntry(line)
	switch {
	case !ok:
		return errors.New("expected user:hash, but the line has no colon")
	case name == "":
		return errors.New("the user name is empty")
	case u.byName[name] != nil:
		return errors.New("this user is also on an earlier line")
	}
	// A Login keeps the encoded hash, and must not keep the whole file with it.
	h, err := parseHash(strings.Clone(encoded))
	if err != nil {
		return err
	}
	a := &account{name: name, hash: h}
	u.byName[name] = a
	u.all = append(u.all, a)
	return nil
}

// splitEntry reads user:hash. Like Mosquitto, it ignores whatever follows a second colon.
func splitEntry(line string) (name, encoded string, ok bool) {
	name, rest, ok := strings.Cut(line, ":")
	encoded, _, _ = strings.Cut(rest, ":")
	return strings.Trim(name, blanks), strings.Trim(encoded, blanks), ok
}

// verify returns the encoded hash that the password matches, or a refusal.
func (u *users) verify(ctx context.Context, given presented, kind loginKind) (string, error) {
	c := given.credentials
	if len(c.Password) == 0 || len(u.all) == 0 {
		return "", errBadLogin
	}
	mac := u.fingerprint(c.User, c.Password)
	a := u.byName[c.User]
	if a == nil {
		a = u.decoy(c.User)
	} else if a.hash.encoded == given.matched {
		a.verified.Store(&mac) // so that a reload does not make the next login pay again
	}
	if err := u.match(ctx, a, c, mac, kind); err != nil {
		return "", err
	}
	return a.hash.encoded, nil
}

// match returns a refusal unless the credentials, which have the fingerprint mac, are the account's.
func (u *users) match(ctx context.Context, a *account, c Credentials, mac fingerprint, kind loginKind) error {
	if a.isVerified(mac) {
		return nil
	}
	if kind == newLogin {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxWait)
		defer cancel()
	}
	// Whoever began a run may give up before it has a turn; one of the others then begins anew.
	for {
		var began atomic.Bool
		var result singleflight.Result
		done := u.running.DoChan(string(mac[:]), func() (any, error) {
			began.Store(true)
			if a.isVerified(mac) { // by a run that has ended since this login looked
				return nil, nil
			}
			return nil, u.check(ctx, a, c, mac, kind)
		})
		select {
		case result = <-done:
		case <-ctx.Done():
			if !began.Load() {
				return errBusy
			}
			result = <-done // the deadline is for the turn, and not for the hash
		}
		if began.Load() || !errors.Is(result.Err, errBusy) {
			return result.Err
		}
	}
}

// check waits for a turn, and computes the hash.
func (u *users) check(ctx context.Context, a *account, c Credentials, mac fingerprint, kind loginKind) error {
	release, ok := u.queue.takeTurn(ctx, a.hash.slow, c.Source, c.User, kind)
	if !ok {
		return errBusy
	}
	defer release()
	if !a.hash.matches(c.Password) || a.name != c.User { // an unknown user is refused even with the decoy's password
		return errBadLogin
	}
	a.verified.Store(&mac)
	return nil
}

// decoy picks the account whose hash an unknown user is tried against, to take as long as
// a wrong password. A file may mix quick and slow hashes, so each name keeps to one account.
func (u *users) decoy(name string) *account {
	mac := u.fingerprint(name, nil)
	return u.all[binary.BigEndian.Uint64(mac[:])%uint64(len(u.all))]
}

func (u *users) fingerprint(name string, password []byte) fingerprint {
	mac := hmac.New(sha256.New, u.macKey[:])
	mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(name))))
	mac.Write([]byte(name))
	mac.Write(password)
	return fingerprint(mac.Sum(nil))
}
