package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/endpoint"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAPasswordInClearIsTakenOnlyFromLoopbackOrAProxy(t *testing.T) {
	policy, err := access.Load(&access.Settings{AdminPassword: "right"})
	st.Must(t, err)
	s := &Server{Options: Options{
		Policy: func() *access.Policy { return policy }, Throttle: new(access.Throttle), Proxies: endpoint.NetworksOf([]string{"10.0.0.0/24"}),
		CheckBans: func(context.Context, access.Peer) error { return nil },
	}}
	for _, c := range []struct{ scheme, peer, forwarded, source string }{ // source is empty for a refusal
		{"http", "127.0.0.1:1", "", "127.0.0.1"},
		{"http", "[::1]:1", "192.0.2.9", "::1"},
		{"http", "192.0.2.1:1", "", ""},
		{"http", "192.0.2.1:1", "127.0.0.1", ""},
		{"https", "192.0.2.1:1", "192.0.2.9", "192.0.2.1"},
		{"http", "10.0.0.1:1", "", "10.0.0.1"},
		{"http", "[::ffff:10.0.0.1]:1", "192.0.2.7, 192.0.2.9:4000, 10.0.0.2", "192.0.2.9"},
		{"http", "10.0.0.1:1", "192.0.2.7, unknown", "10.0.0.1"},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.scheme+"://localhost/", nil)
		r.RemoteAddr = c.peer
		r.Header.Set("X-Forwarded-For", c.forwarded)
		_, _, _ = s.operator(w, r)
		st.Equal(t, c.peer+" is asked for a password", w.Header().Get("WWW-Authenticate") != "", c.source != "")
		r.SetBasicAuth("admin", "right")
		if caller, status, err := s.operator(w, r); c.source == "" && status != http.StatusForbidden || c.source != "" && caller.Source.String() != c.source {
			t.Errorf("%+v: got %s, %d, %v", c, caller.Source, status, err)
		}
	}
}
