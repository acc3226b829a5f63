package hooks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
)

type serviceQuestion struct{ Client, User, Password, Address string }

func startService(t *testing.T, s access.ServiceSettings, respond func(http.ResponseWriter, *http.Request, serviceQuestion)) (*serviceLogin, *atomic.Int64) {
	t.Helper()
	calls := new(atomic.Int64)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q serviceQuestion
		if calls.Add(1); r.Method != http.MethodPost || json.NewDecoder(r.Body).Decode(&q) != nil {
			t.Errorf("got %s %s, or no JSON", r.Method, r.URL)
		}
		respond(w, r, q)
	}))
	t.Cleanup(service.Close)
	s.URL, s.Timeout = service.URL, cmp.Or(s.Timeout, new(time.Minute))
	hook, err := newServiceLogin(s, newLoginHooks(slog.New(slog.DiscardHandler)).reporter("", ""))
	if err != nil {
		t.Fatal(err)
	}
	return hook, calls
}

func asked(user, password string) access.Credentials {
	return access.Credentials{ClientID: "c1", User: user, Password: []byte(password), Source: netip.MustParseAddr("127.0.0.9")}
}

func TestServiceAnswers(t *testing.T) {
	t.Parallel()
	hook, calls := startService(t, access.ServiceSettings{}, func(w http.ResponseWriter, _ *http.Request, q serviceQuestion) {
		var status int
		if _, err := fmt.Sscan(q.User, &status); err != nil || q.Client != "c1" || q.Address != "127.0.0.9" {
			t.Errorf("the question is %+v", q)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, q.Password)
	})
	for _, c := range []struct {
		status, body string
		code         message.Code
		rights       string
	}{
		{"200", "", message.Success, `"" []string(nil)`},
		{"200", "OK\n", message.Success, `"" []string(nil)`},
		{"200", `{"tenant":"acme","acl":["topic a"],"more":1}`, message.Success, `"acme" []string{"topic a"}`},
		{"200", `{"tenant":null,"acl":[]}`, message.Success, `"" []string{}`},
		{"401", "", message.BadLogin, ""},
		{"403", "", message.BadLogin, ""},
		{"204", "", message.ServerUnavailable, ""},
		{"307", "", message.ServerUnavailable, ""},
		{"500", "", message.ServerUnavailable, ""},
		{"200", "<html>", message.ServerUnavailable, ""},
		{"200", `{"tenant":"acme"`, message.ServerUnavailable, ""},
		{"200", `{"tenant":"a/b"}`, message.ServerUnavailable, ""},
		{"200", `{"acl":["everything"]}`, message.ServerUnavailable, ""},
		{"200", strings.Repeat(" ", maxAnswerBytes+1), message.ServerUnavailable, ""},
	} {
		before := calls.Load()
		for range 2 {
			id, err := hook.Login(t.Context(), asked(c.status, c.body))
			if err != nil && message.AsRefusal(err, message.Unspecified).Code != c.code || err == nil && fmt.Sprintf("%q %#v", id.Tenant, id.ACL) != c.rights {
				t.Errorf("%s %.60q: got %+v, %v", c.status, c.body, id, err)
			}
		}
		if n := calls.Load() - before; c.code == message.Success && n != 1 || c.code == message.ServerUnavailable && n != 2 {
			t.Errorf("%s %.60q: two logins made %d calls", c.status, c.body, n)
		}
	}
}

func TestServiceIsSparedAStorm(t *testing.T) {
	t.Parallel()
	const maxCalls, users = 3, 20
	var busy atomic.Int64
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	hook, calls := startService(t, access.ServiceSettings{MaxCalls: maxCalls}, func(http.ResponseWriter, *http.Request, serviceQuestion) {
		defer busy.Add(-1)
		if n := busy.Add(1); n > maxCalls {
			t.Errorf("%d calls at once", n)
		} else if n == maxCalls {
			fill()
		}
		<-full
	})
	var logins sync.WaitGroup
	for i := range 10 * users {
		logins.Go(func() {
			if _, err := hook.Login(t.Context(), asked(fmt.Sprint(i%users), "p")); err != nil {
				t.Error(err)
			}
		})
	}
	if logins.Wait(); calls.Load() != users {
		t.Errorf("%d calls for %d different logins", calls.Load(), users)
	}
}

func TestServiceThatHangsAdmitsNobody(t *testing.T) {
	t.Parallel()
	hook, _ := startService(t, access.ServiceSettings{Timeout: new(50 * time.Millisecond)}, func(_ http.ResponseWriter, r *http.Request, _ serviceQuestion) {
		<-r.Context().Done()
	})
	if _, err := hook.Login(t.Context(), asked("ann", "p")); !errors.Is(err, errNoService) {
		t.Errorf("got %v", err)
	}
}

func TestServiceCacheIsBounded(t *testing.T) {
	t.Parallel()
	hook := serviceLogin{answers: map[string]answer{}}
	for i := range 100 {
		hook.remember(fmt.Sprint(i), answer{until: time.Now().Add(time.Hour), size: maxCacheBytes / 8})
	}
	if len(hook.answers) != 8 {
		t.Errorf("it holds %d answers, and has room for 8", len(hook.answers))
	}
}
