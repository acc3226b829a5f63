package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
)

// users checks passwords against one reading of a password file.
type users struct {
	byName map[string]*account
	all    []*account
	macKey [sha256.Size]byte
	queue  *queue

	mu     sync.Mutex
	checks map[fingerprint]*check // under way
}

type account struct {
	hash     hash
	verified atomic.Pointer[fingerprint] // of the password that last matched
}

// A fingerprint is a keyed MAC of a user name and a password.
type fingerprint [sha256.Size]byte

// A check is one hashing, shared by everyone who shows the same name and password meanwhile.
type check struct {
	mac     fingerprint
	done    chan struct{} // closed once the outcome is final
	outcome outcome
}

type outcome uint8

const (
	unchecked outcome = iota
	right
	wrong
)

func parseUsers(text string) (*users, error) {
	u := &users{byName: make(map[string]*account), queue: slowHashes, checks: make(map[fingerprint]*check)}
	rand.Read(u.macKey[:])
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
	a := &account{hash: h}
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
func (u *users) verify(ctx context.Context, shown proof, as standing) (string, error) {
	c := shown.credentials
	if len(c.Password) == 0 || len(u.all) == 0 {
		return "", badLogin()
	}
	mac := u.fingerprint(c.User, c.Password)
	a := u.byName[c.User]
	if a == nil {
		a = u.decoy(c.User)
	} else if a.hash.encoded == shown.matched {
		a.verified.Store(&mac) // so that a reload does not make the next login pay again
	}
	// Whoever began a check may give up before it runs; one of the others then begins anew.
	for {
		shared, first := u.join(mac)
		if first {
			u.run(ctx, shared, a, c, as)
		} else {
			select {
			case <-shared.done:
			case <-ctx.Done():
				return "", busy()
			}
		}
		switch {
		case shared.outcome == right:
			return a.hash.encoded, nil
		case shared.outcome == wrong:
			return "", badLogin()
		case first:
			return "", busy()
		}
	}
}

// join returns the check under way for a fingerprint. The first to join must run it.
func (u *users) join(mac fingerprint) (shared *check, first bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if shared = u.checks[mac]; shared != nil {
		return shared, false
	}
	shared = &check{mac: mac, done: make(chan struct{})}
	u.checks[mac] = shared
	return shared, true
}

func (u *users) run(ctx context.Context, shared *check, a *account, c Credentials, as standing) {
	defer func() {
		u.mu.Lock()
		delete(u.checks, shared.mac)
		u.mu.Unlock()
		close(shared.done)
	}()
	if known := a.verified.Load(); known != nil && hmac.Equal(known[:], shared.mac[:]) {
		shared.outcome = right
		return
	}
	if a.hash.slow {
		if !u.queue.enter(ctx, c.Source, c.User, as) {
			return
		}
		defer u.queue.leave()
	} else {
		select {
		case quickHashes <- struct{}{}:
			defer func() { <-quickHashes }()
		case <-ctx.Done():
			return
		}
	}
	shared.outcome = wrong
	if a.hash.matches(c.Password) && a == u.byName[c.User] { // a decoy's password opens nothing
		mac := shared.mac
		a.verified.Store(&mac)
		shared.outcome = right
	}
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

func badLogin() error {
	return message.Refuse(message.BadLogin, "wrong user name or password")
}

func busy() error {
	return message.Refuse(message.ServerUnavailable, "too many logins are waiting; try again later")
}
