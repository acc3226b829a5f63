package access

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// tryLogin takes the password "right", and the token "token".
func tryLogin(t *testing.T, throttle *Throttle, source, user, password string) (time.Duration, error) {
	began := time.Now()
	_, err := throttle.Login(t.Context(), Credentials{User: user, Password: []byte(password), Source: netip.MustParseAddr(source)}, func() (Login, error) {
		switch password {
		case "right":
			return Login{}, nil
		case "token":
			return Login{Admission: &message.Admission{Method: message.ByToken}}, nil
		}
		return Login{}, errBadLogin
	})
	return time.Since(began), err
}

func wantAdmittedAtOnce(t *testing.T, throttle *Throttle, source, user, password string) {
	t.Helper()
	if took, err := tryLogin(t, throttle, source, user, password); took != 0 || err != nil {
		t.Errorf("%s from %s with %s: %v after %s", user, source, password, err, took)
	}
}

func TestWrongPasswordsInARowAreSlowedAndTheRightOneIsNot(t *testing.T) {
	for name, c := range map[string]struct {
		login func(i int) (user, password string)
		want  time.Duration
	}{
		"different passwords": {func(i int) (string, string) { return "ann", fmt.Sprint(i) }, 25 * time.Second},
		"the same password":   {func(int) (string, string) { return "ann", "old" }, 10 * time.Second},
		"different names":     {func(i int) (string, string) { return fmt.Sprint(i), "old" }, 10 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			throttle, began := new(Throttle), time.Now()
			for i := range 30 {
				user, password := c.login(i)
				_, err := tryLogin(t, throttle, fmt.Sprintf("2001:db8::%x", i), user, password)
				st.Equal(t, name+": it is refused as wrong", errors.Is(err, errBadLogin), true)
			}
			st.Equal(t, name+": the time for 30", time.Since(began), c.want)
			wantAdmittedAtOnce(t, throttle, "2001:db8::1", "ann", "right")
			time.Sleep(time.Minute)
			took, _ := tryLogin(t, throttle, "2001:db8::1", "ann", "slip")
			st.Equal(t, name+": the delay a minute later", took, 0)
		})
	}
}

func TestManyConnectionsTryNoMorePasswordsThanOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle := new(Throttle)
		var answered atomic.Int32
		var logins sync.WaitGroup
		for i := range 200 {
			logins.Go(func() {
				if _, err := tryLogin(t, throttle, "192.0.2.1", "ann", fmt.Sprint(i)); errors.Is(err, errBadLogin) {
					answered.Add(1)
				}
			})
			logins.Go(func() { _, _ = tryLogin(t, throttle, "192.0.2.1", "fleet", "old") })
		}
		synctest.Wait()
		wantAdmittedAtOnce(t, throttle, "192.0.2.1", "fleet", "right")
		wantAdmittedAtOnce(t, throttle, "192.0.2.1", "ann", "token")
		wantAdmittedAtOnce(t, throttle, "192.0.2.2", "ann", "right")
		took, err := tryLogin(t, throttle, "192.0.2.1", "ann", "right")
		st.Equal(t, "the right password gets what the wrong ones get", errors.Is(err, errThrottled) && took == maxPasswordDelay, true)
		logins.Wait()
		st.Equal(t, "passwords that were answered", answered.Load(), 11)
		wantAdmittedAtOnce(t, throttle, "192.0.2.1", "ann", "right")
	})
}

func TestAThrottleKeepsABoundedNumberOfRecords(t *testing.T) {
	throttle := new(Throttle)
	for i := range maxThrottled {
		throttle.schedule(Credentials{Password: []byte("x"), Source: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}, true, time.Now())
	}
	st.Equal(t, "records", len(throttle.records), maxThrottled)
}
