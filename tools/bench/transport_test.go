package bench

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/coder/websocket"
)

func TestEveryTransportCarriesLoginAndLoad(t *testing.T) {
	for _, scheme := range []string{"mqtt", "mqtts", "ws", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			broker := new(fakeBroker)
			server := mustParse(t, scheme+"://ann:se%2Fcret@"+serveOver(t, scheme, broker))
			got, err := Run(t.Context(), small, brief(server))
			if err != nil || got.Delivered == 0 || got.Faults != (Faults{}) {
				t.Fatalf("got %+v, %v; want faultless deliveries", got, err)
			}
			broker.mu.Lock()
			defer broker.mu.Unlock()
			if login := "\x00\x03ann\x00\x07se/cret"; !bytes.HasSuffix(broker.connects[0], []byte(login)) {
				t.Errorf("CONNECT is %q, want it to end with %q", broker.connects[0], login)
			}
		})
	}
}

func serveOver(t *testing.T, scheme string, broker *fakeBroker) (address string) {
	if scheme == "mqtt" {
		return broker.listen(t).HostPort()
	}
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}})
		if err != nil || socket.Subprotocol() != "mqtt" {
			t.Errorf("no WebSocket with the mqtt subprotocol: %v", err)
			return
		}
		broker.serve(websocket.NetConn(r.Context(), socket, websocket.MessageBinary))
	}))
	t.Cleanup(web.Close)
	if scheme == "ws" {
		web.Start()
		return web.Listener.Addr().String()
	}
	web.StartTLS()
	trust(t, web)
	if scheme == "wss" {
		return web.Listener.Addr().String()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	broker.accept(t, tls.NewListener(listener, web.TLS))
	return listener.Addr().String()
}

// trust does what a user with a private authority would. Roots are loaded once
// for each process, which is enough, as all httptest servers share a certificate.
func trust(t *testing.T, web *httptest.Server) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is not honoured everywhere")
	}
	path := filepath.Join(t.TempDir(), "root.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", path)
}
