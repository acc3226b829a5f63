package torture

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

// serveHooks starts the endpoint of the pushes, each under its name, and returns its address.
func (tr *trial) serveHooks() string {
	mux := http.NewServeMux()
	var requests atomic.Int64
	for _, name := range hookNames {
		account := tr.ledger.open(hookAccount(name))
		mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil || requests.Add(1)%300 == 0 && !closed(tr.windDown) {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			if err := tr.ledger.receive(string(body), arrival{label: label{name: r.Header.Get("Vtmq-Topic")}}, account); err != nil {
				tr.t.Errorf("%s: %v", account.name, err)
			}
		})
	}
	server := httptest.NewServer(mux)
	tr.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
