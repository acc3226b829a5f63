package integration

import (
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestTheHTTPPortServesTLSAndReloadsItsCertificate(t *testing.T) {
	t.Parallel()
	wantExit(t, h.Prepare(t, withAuth("", "http_cert: crt")).CLI("check"), 1, "http_cert and http_key")
	b := h.Prepare(t, withAuth("", "http_cert: crt\nhttp_key: key\nhttp_proxies: [127.0.0.1]\n"))
	newCertificate := func() *credential {
		ca := newAuthority(t, "ca")
		server := ca.issue(t, "server")
		b.WriteFile("crt", server.cert)
		b.WriteFile("key", server.key)
		return ca
	}
	post := func(ca *credential, forwardedFor, command, body string) int {
		request, err := http.NewRequest(http.MethodPost, b.URL("https")+"/api/"+command, strings.NewReader(body))
		st.Must(t, err)
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-Forwarded-For", forwardedFor)
		request.SetBasicAuth("admin", passwordOf("admin"))
		response, err := (&http.Client{Timeout: h.Timeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: ca.trust(nil)}}).Do(request)
		st.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	ca := newCertificate()
	b.Options.HTTP = true
	b.Start()
	h.Equal(t, "a command over TLS", post(ca, "192.0.2.1", "ban", `{"address":"192.0.2.2"}`), http.StatusOK)
	ca = newCertificate()
	mustReload(b)
	h.Equal(t, "a banned address behind the proxy", post(ca, "192.0.2.2", "status", "{}"), http.StatusForbidden)
	b.WaitLog("command refused", "address=192.0.2.2")

	b.WriteFile("config.yaml", authSection)
	mustReload(b)
	b.WaitLog("only after a restart", "http_cert")
	h.Equal(t, "a command until the restart", post(ca, "192.0.2.1", "status", "{}"), http.StatusOK)
}
