package access

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

const (
	// MaxSlowPasswords is the most passwords of one change that get argon2id, which takes tens of milliseconds for each.
	MaxSlowPasswords = 100
	// MaxPasswords is the most passwords that one change may give in plain text.
	MaxPasswords = 100_000
	// maxRemembered is for how many stored users with slow hashes a node remembers the password that last matched.
	maxRemembered = 100_000
)

// Passwords checks those of stored users, with the queue and the memory that a password file has.
type Passwords struct {
	checker *users

	mu     sync.Mutex
	byName map[string]*account
}

// NewPasswords returns one that remembers nothing yet.
func NewPasswords() *Passwords { return &Passwords{checker: newUsers(), byName: map[string]*account{}} }

// Verify returns a refusal unless the password is the user's.
func (p *Passwords) Verify(ctx context.Context, user *storage.User, c Credentials) error {
	a, err := p.accountOf(user)
	if err != nil || len(c.Password) == 0 {
		return errBadLogin
	}
	// With the hash in the fingerprint, no login shares a run against the password before a change.
	c.User = user.Name
	return p.checker.match(ctx, a, c, p.checker.fingerprint(user.Name+":"+user.Hash, c.Password), newLogin)
}

func (p *Passwords) accountOf(user *storage.User) (*account, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.byName[user.Name]; a != nil && a.hash.encoded == user.Hash {
		return a, nil
	}
	h, err := parseHash(user.Hash)
	a := &account{name: user.Name, hash: h}
	if err == nil && h.slow {
		makeRoom(p.byName, maxRemembered)
		p.byName[user.Name] = a
	}
	return a, err
}

// CheckStoredName refuses a name that no stored user could log in with. That of a realm's user begins with the realm.
func (p *Policy) CheckStoredName(user string) error {
	realmName, name := message.SplitUser(user)
	switch realm := p.Realm(realmName); {
	case realm == nil:
		return fmt.Errorf("the config has no realm %s", realmName)
	case name == InProcessUser:
		return errors.New("this user name is reserved")
	case realm.HasPassword(name):
		return errors.New("this user is in the password file or the config, which come first; remove it there and reload")
	}
	return CheckUser(name)
}

// CheckStoredHash refuses a text that is not a hash as a password file has them.
func CheckStoredHash(encoded string) error {
	if _, err := parseHash(encoded); errors.Is(err, errNotHashed) {
		return errors.New("hash must be a $6$, $7$ or $argon2id$ hash; give a plain password as password")
	} else if err != nil {
		return err
	}
	return nil
}

// A NewPassword is one to be hashed.
type NewPassword struct {
	Password string
	// Hash is the user's present one, if any, and HashPasswords leaves the result there.
	Hash string
	// Operator asks for argon2id even in a large change.
	Operator bool
}

// HashPasswords hashes each password, but keeps a present hash that it matches, so that setting the same password again ends no connection.
// To bound the time, more than MaxSlowPasswords get PBKDF2 with as many iterations as mosquitto_passwd gives them, but for that
// many operators, and quick is then set. They take turns with logins.
func HashPasswords(ctx context.Context, passwords []NewPassword) (quick bool, _ error) {
	quick = len(passwords) > MaxSlowPasswords
	var work errgroup.Group
	work.SetLimit(runtime.GOMAXPROCS(0))
	slowLeft := MaxSlowPasswords
	for i := range passwords {
		p := &passwords[i]
		slow := (!quick || p.Operator) && slowLeft > 0
		if slow {
			slowLeft--
		}
		work.Go(func() error {
			release, ok := slowHashes.takeTurn(ctx, slow, netip.Addr{}, "", renewal)
			if !ok {
				return ctx.Err()
			}
			defer release()
			switch present, err := parseHash(p.Hash); {
			case err == nil && (slow || !present.slow) && present.matches([]byte(p.Password)):
			case slow:
				p.Hash = newHash([]byte(p.Password))
			default:
				p.Hash, err = newQuickHash(p.Password)
				return err
			}
			return nil
		})
	}
	return quick, work.Wait()
}
