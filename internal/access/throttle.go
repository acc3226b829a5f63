package access

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// An address gets freeRefusals at once. After those, each waits its turn, for up to maxRefusalDelay.
	freeRefusals, refusalInterval, maxRefusalDelay = 10, time.Second / 2, 2 * time.Second
	// An address may try freePasswords for one user name at once, and then one in each passwordInterval.
	// A login whose turn is more than maxPasswordDelay away gets no answer.
	freePasswords, passwordInterval, maxPasswordDelay = 5, time.Second, 5 * time.Second
	// maxThrottled is how many records a Throttle keeps. Past it, a new one replaces another at random.
	maxThrottled = 1 << 16
)

var (
	errThrottled = message.Refuse(message.ServerUnavailable, "too many wrong passwords for this user have come from this address; try again later")
	throttleSeed = maphash.MakeSeed()
)

// A Throttle slows an address that gives wrong passwords. The zero value is ready for use.
//
// Whoever tries passwords need not wait for a refusal, if the right one is answered at once. So the right password
// waits too, but only behind different wrong ones for the same name from the same address.
type Throttle struct {
	mu      sync.Mutex
	records map[uint64]failures // by the hash of an address, or of an address and a user name
}

// failures are those of one address, or of one name from there.
type failures struct {
	clearAt  time.Time // when they are all forgotten, one in each interval
	password uint64    // the hash of the last wrong one
}

// turn is when no more than free of them are left.
func (f failures) turn(free int, interval time.Duration) time.Time {
	return f.clearAt.Add(-time.Duration(free) * interval)
}

func (f *failures) add(now time.Time, interval time.Duration) {
	f.clearAt = now.Add(max(f.clearAt.Sub(now), 0) + interval)
}

// Login runs a check of the credentials, and holds its answer back until that is due.
func (t *Throttle) Login(ctx context.Context, c Credentials, check func() (Login, error)) (Login, error) {
	began := time.Now()
	login, err := check()
	isWrong := err != nil && message.AsRefusal(err, message.Unspecified).Code == message.BadLogin
	if len(c.Password) == 0 || c.Certified || err != nil && !isWrong || err == nil && login.Admission != nil && login.Admission.Method == message.ByToken {
		return login, err
	}
	due, answered := t.schedule(c, isWrong, began)
	if delay := time.Until(due); delay > 0 && wait.For(ctx.Done(), delay) || !answered {
		return Login{}, errThrottled
	}
	return login, err
}

// schedule counts a wrong password, and says when to reply. If it is not to be answered, the reply is the same, and
// comes at the same time, whether it was right or not.
func (t *Throttle) schedule(c Credentials, isWrong bool, began time.Time) (due time.Time, answered bool) {
	source := sourceKey(c.Source)
	addressKey, nameKey := maphash.String(throttleSeed, source), maphash.Comparable(throttleSeed, [2]string{source, c.User})
	password := maphash.Bytes(throttleSeed, c.Password)
	t.mu.Lock()
	defer t.mu.Unlock()
	now, ofName, ofAddress := time.Now(), t.records[nameKey], t.records[addressKey]
	switch due = ofName.turn(freePasswords, passwordInterval); {
	case due.Sub(now) > maxPasswordDelay:
		return began.Add(maxPasswordDelay), false
	case !isWrong:
		return due, true
	case password != ofName.password: // a device that keeps sending its old password learns nothing by it
		ofName.password = password
		ofName.add(now, passwordInterval)
		t.keep(nameKey, ofName)
		due = ofName.turn(freePasswords, passwordInterval)
	}
	if ofAddress.turn(freeRefusals, refusalInterval).Sub(now) <= maxRefusalDelay-refusalInterval {
		ofAddress.add(now, refusalInterval)
		t.keep(addressKey, ofAddress)
	}
	if turn := ofAddress.turn(freeRefusals, refusalInterval); turn.After(due) {
		due = turn
	}
	return due, true
}

func (t *Throttle) keep(key uint64, f failures) {
	if t.records == nil {
		t.records = map[uint64]failures{}
	}
	if _, known := t.records[key]; !known {
		makeRoom(t.records, maxThrottled)
	}
	t.records[key] = f
}

// makeRoom deletes entries at random until there are fewer than limit.
func makeRoom[K comparable, V any](entries map[K]V, limit int) {
	for key := range entries {
		if len(entries) < limit {
			return
		}
		delete(entries, key)
	}
}
