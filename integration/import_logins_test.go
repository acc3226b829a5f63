package integration

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAnImportedBrokerTakesTheLoginsThatMosquittoTook(t *testing.T) {
	t.Parallel()
	port := steadyPort(t)
	old := startOldBroker(t, port, fmt.Sprintf("listener %d 127.0.0.1\npassword_file users", port), map[string]string{
		"users": passwordLine("twice", "first") + "\nno colon\nplain:first\n" + passwordLine("twice", "second") + "\n" +
			passwordLine("mended", "first") + "\nmended:$7$101$cut\n:" + passwordLine(" spaced ", "second") + "\nempty:\n",
	})
	accepted := func() (logins []string) {
		for _, user := range []string{"twice", "plain", "mended", "spaced", "empty", "no colon"} {
			for _, password := range []string{"first", "second"} {
				if dialPort(t, port).Connect(h.Login{Version: h.V311, User: user, Password: password}).Code == 0 {
					logins = append(logins, user+" "+password)
				}
			}
		}
		return logins
	}
	want := []string{"twice second", "mended first", "spaced second"}
	h.EqualSlices(t, "logins at Mosquitto", accepted(), want)
	b, report := importFrom(t, old, "--mosquitto-version", "2.0")
	b.Start()
	h.EqualSlices(t, "logins at vtmq", accepted(), want)
	h.Equal(t, "lines that the report names", strings.Count(report, "The copy leaves this line out"), 5)
}

func TestAnOpenBrokerGetsAnOperatorAsTheReportSays(t *testing.T) {
	t.Parallel()
	port, operators := steadyPort(t), steadyPort(t)
	b := h.Prepare(t, h.Options{Listen: []string{}, Files: map[string]string{"m.conf": fmt.Sprintf("listener %d 127.0.0.1\nallow_anonymous true", port)}})
	addOperator(t, b, b.MustCLI("import", "m.conf", "--out", "."), "pw")
	config, err := os.ReadFile(b.Path("config.yaml"))
	st.Must(t, err)
	b.WriteFile("config.yaml", strings.Replace(string(config), `127.0.0.1:1884"`, loopback(operators)+`"`, 1))
	b.Start()
	h.Contains(t, "an anonymous command", b.CLI("forward", "a/#", "b/#").Stderr, "operator")
	b.MustCLI("forward", "a/#", "b/#", "--server", "admin:pw@"+loopback(operators))
	c := dialPort(t, port).MustConnect(h.Login{User: "made up", Password: "unchecked"}).Subscribe(1, "b/#")
	c.Pub("a/1", "x")
	c.Want("b/1 x")
}

func TestImportedTLSSendsTheSameChainAndTrustsTheSameAuthorities(t *testing.T) {
	t.Parallel()
	root, hashed, unhashed := newAuthority(t, "root"), newAuthority(t, "hashed"), newAuthority(t, "unhashed")
	middle := signCertificate(t, root, &x509.Certificate{
		Subject: pkix.Name{CommonName: "middle"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	server, capath, port := middle.issue(t, "server"), t.TempDir(), steadyPort(t)
	st.Must(t, os.WriteFile(filepath.Join(capath, "hashed.pem"), []byte(hashed.cert), 0o600))
	h.Equal(t, "openssl's exit code", h.Run(t, h.Command{Program: h.Program(t, "openssl"), Args: []string{"rehash", capath}}).Code, 0)
	st.Must(t, os.WriteFile(filepath.Join(capath, "unhashed.pem"), []byte(unhashed.cert), 0o600))
	old := startOldBroker(t, port, fmt.Sprintf("listener %d 127.0.0.1\ncertfile cert\nkeyfile key\ncafile chain\ncapath %s\n"+
		"require_certificate true\nuse_identity_as_username true\nallow_anonymous true", port, capath),
		map[string]string{"cert": server.cert, "key": server.key, "chain": middle.cert + root.cert})

	admitted := func() []bool {
		return admitsCertificates(t, port, root, root.issue(t, "a"), hashed.issue(t, "b"), unhashed.issue(t, "c"), root.issue(t, ""), nil)
	}
	want := []bool{true, true, false, false, false}
	h.EqualSlices(t, "clients that Mosquitto admits", admitted(), want)
	b, _ := importFrom(t, old)
	b.Start()
	h.EqualSlices(t, "clients that vtmq admits", admitted(), want)
}

// admitsCertificates reports for each whether an anonymous client that shows it is let in. The server's is from ca.
func admitsCertificates(t *testing.T, port int, ca *credential, certificates ...*credential) (all []bool) {
	t.Helper()
	for _, own := range certificates {
		conn, err := tls.DialWithDialer(&net.Dialer{Timeout: h.Timeout}, "tcp", loopback(port), ca.trust(own))
		st.Must(t, err)
		c := h.NewClient(t, conn)
		_ = c.Write(h.Login{}.Encode()) // The broker may have hung up, which the read shows.
		connack, err := c.Read(h.CONNACK)
		all = append(all, err == nil && connack.Code == 0)
	}
	return all
}
