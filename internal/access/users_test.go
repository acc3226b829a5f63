package access

import (
	"context"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// countedPolicy has the one user ann, a queue of its own with one slot, and a count of hashes.
func countedPolicy(t *testing.T, encoded string, limit int) (*Policy, *atomic.Int32) {
	t.Helper()
	p := mustLoad(t, &Settings{PasswordFile: writeFile(t, "ann:"+encoded)})
	p.users.queue = newQueue(1, limit)
	count, h := new(atomic.Int32), &p.users.all[0].hash
	derive := h.derive
	h.derive = func(password []byte) []byte {
		count.Add(1)
		return derive(password)
	}
	return p, count
}

func occupy(t *testing.T, q *queue) {
	t.Helper()
	if !q.acquire(t.Context(), netip.Addr{}, "", newLogin) {
		t.Fatal("no slot is free")
	}
}

// startLogin returns once the login has ended or is waiting.
func startLogin(ctx context.Context, p *Policy, c Credentials) <-chan string {
	result := make(chan string, 1)
	go func() { result <- describe(p.Login(ctx, c)) }()
	synctest.Wait()
	return result
}

func expect(t *testing.T, result <-chan string, want string) {
	t.Helper()
	if got := <-result; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFleetPaysForOneHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, hashes := countedPolicy(t, smallArgon2, 2)
		occupy(t, p.users.queue)
		ctx, giveUp := context.WithCancel(t.Context())
		first := startLogin(ctx, p, as("ann", "secret"))
		var fleet []<-chan string
		for range 100 {
			fleet = append(fleet, startLogin(t.Context(), p, as("ann", "secret")))
		}
		giveUp()
		expect(t, first, "busy")
		p.users.queue.release()
		for _, result := range fleet {
			expect(t, result, "ann")
		}
		expect(t, startLogin(t.Context(), p, as("ann", "guess")), "bad login")

		occupy(t, p.users.queue)
		expect(t, startLogin(t.Context(), p, as("ann", "secret")), "ann")
		if n := hashes.Load(); n != 2 {
			t.Errorf("%d hashes, want one for each of the two passwords", n)
		}
	})
}

func TestAnUnknownUserLooksLikeAWrongPassword(t *testing.T) {
	p, hashes := countedPolicy(t, smallArgon2, 1)
	_, wrongPassword := p.Login(t.Context(), as("ann", "guess"))
	if _, err := p.Login(t.Context(), as("ann", "secret")); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		_, unknown := p.Login(t.Context(), as("eve", "secret"))
		if unknown == nil || unknown.Error() != wrongPassword.Error() {
			t.Errorf("got %v, want %v", unknown, wrongPassword)
		}
	}
	if n := hashes.Load(); n != 4 {
		t.Errorf("%d hashes for 4 logins", n)
	}
}

func TestOnlySlowHashesWaitAndNotForEver(t *testing.T) {
	for encoded, want := range map[string]string{
		pbkdf2Hash("secret", 101):  "ann",
		pbkdf2Hash("secret", 1001): "busy",
		smallArgon2:                "busy",
	} {
		synctest.Test(t, func(t *testing.T) {
			p, _ := countedPolicy(t, encoded, 1)
			occupy(t, p.users.queue)
			expect(t, startLogin(t.Context(), p, as("ann", "secret")), want)
		})
	}
}

func TestRenewUnderAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before, _ := countedPolicy(t, smallArgon2, 0)
		login, err := before.Login(t.Context(), as("ann", "secret"))
		if err != nil {
			t.Fatal(err)
		}

		same, hashes := countedPolicy(t, smallArgon2, 0)
		if got := describe(same.Renew(t.Context(), login)); got != "ann" {
			t.Errorf("unchanged hash: %s", got)
		}
		expect(t, startLogin(t.Context(), same, as("ann", "secret")), "ann")
		if n := hashes.Load(); n != 0 {
			t.Errorf("an unchanged hash was computed %d times", n)
		}

		resalted, _ := countedPolicy(t, pbkdf2Hash("secret", 1001), 0)
		occupy(t, resalted.users.queue)
		renewed := make(chan string)
		go func() { renewed <- describe(resalted.Renew(t.Context(), login)) }()
		expect(t, startLogin(t.Context(), resalted, as("ann", "guess")), "busy")
		// This one shares the renewal's check, and so waits out all of a new login's time.
		expect(t, startLogin(t.Context(), resalted, as("ann", "secret")), "busy")
		resalted.users.queue.release()
		expect(t, renewed, "ann")
	})
}
