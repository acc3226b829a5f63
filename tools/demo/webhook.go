package demo

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// A webhook accepts whatever the factory's push sends it.
type webhook struct {
	url    string
	server *http.Server
	closed chan struct{}
}

func openWebhook() (*webhook, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("open the simulated webhook: %w", err)
	}
	accept := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	w := &webhook{
		url:    "http://" + listener.Addr().String() + "/alarms",
		server: &http.Server{Handler: http.HandlerFunc(accept), ReadHeaderTimeout: 10 * time.Second},
		closed: make(chan struct{}),
	}
	go func() {
		defer close(w.closed)
		_ = w.server.Serve(listener) // if it fails, the push shows that as its trouble
	}()
	return w, nil
}

func (w *webhook) close() {
	w.server.Close()
	<-w.closed
}
