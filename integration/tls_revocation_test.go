package integration

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// revoke returns the authority's revocation list, as PEM.
func (ca *credential) revoke(t *testing.T, revoked ...*credential) string {
	t.Helper()
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now().Add(-time.Hour), NextUpdate: time.Now().Add(time.Hour)}
	for _, c := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: c.pair.Leaf.SerialNumber, RevocationTime: list.ThisUpdate})
	}
	der, err := x509.CreateRevocationList(rand.Reader, list, ca.pair.Leaf, ca.pair.PrivateKey.(crypto.Signer))
	st.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der}))
}

func TestAReloadCutsOffRevokedCertificates(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, ", client_ca: clients.crt")
	stolen, good := ca.issue(t, "stolen"), ca.issue(t, "good")
	var cutOff, kept, late []*h.Client
	resuming := map[string]*tls.Config{}
	for _, scheme := range tlsSchemes {
		resuming[scheme] = ca.trust(stolen)
		resuming[scheme].ClientSessionCache = tls.NewLRUClientSessionCache(1)
		cutOff = append(cutOff, tlsClient(t, b, scheme, resuming[scheme]).MustConnect(asUser("alice", "")))
		kept = append(kept, tlsClient(t, b, scheme, ca.trust(good)).MustConnect(asUser("alice", "")))
		late = append(late, tlsClient(t, b, scheme, ca.trust(stolen)))
	}
	const listeners = "listeners:\n  - {url: 'mqtts://127.0.0.1:0', %[1]s}\n  - {url: 'wss://127.0.0.1:0', %[1]s}\n"
	b.WriteFile("config.yaml", authSection+fmt.Sprintf(listeners, "cert: server.crt, key: server.key, client_ca: clients.crt, crl: revoked.pem"))
	list := newAuthority(t, "other").revoke(t) + ca.revoke(t, stolen)
	for text, cause := range map[string]string{list[:len(list)-40]: "cut short", ca.cert: "not a certificate revocation list", "": "not a certificate revocation list"} {
		b.WriteFile("revoked.pem", text)
		wantParts(t, hangUp(b, "reload refused"), cause)
	}
	b.WriteFile("revoked.pem", list)
	mustReload(b)
	for i, scheme := range tlsSchemes {
		wantReason(t, scheme+": a revoked client", cutOff[i].WaitClosed(), rcNotAuthorized)
		kept[i].Ping()
		_ = late[i].Write(asUser("alice", "").Encode()) // The broker may have hung up, which the read shows.
		if connack, err := late[i].Read(h.CONNACK); err == nil && connack.Code == 0 {
			t.Errorf("%s let in a revoked client whose handshake came before the reload", scheme)
		}
		wantHandshakeRefused(t, b, scheme, "a revoked certificate", ca.trust(stolen))
		wantHandshakeRefused(t, b, scheme, "a revoked certificate that resumes", resuming[scheme])
		tlsClient(t, b, scheme, ca.trust(good)).MustConnect(asUser("alice", ""))
	}
	b.WriteFile("revoked.pem", newAuthority(t, "other").revoke(t))
	mustReload(b)
	wantHandshakeRefused(t, b, "mqtts", "a certificate whose authority has no list", ca.trust(stolen))
	b.WaitLog("has no list from the authority")
}

func TestAnImportKeepsOutTheCertificatesThatMosquittoDid(t *testing.T) {
	t.Parallel()
	ca, unlisted, port := newAuthority(t, "ca"), newAuthority(t, "unlisted"), steadyPort(t)
	server, stolen := ca.issue(t, "server"), ca.issue(t, "stolen")
	old := startOldBroker(t, port, fmt.Sprintf("listener %d 127.0.0.1\ncertfile cert\nkeyfile key\ncafile ca\ncrlfile crl\nrequire_certificate true\nallow_anonymous true", port),
		map[string]string{"cert": server.cert, "key": server.key, "ca": ca.cert + unlisted.cert, "crl": ca.revoke(t, stolen)})
	admitted := func() []bool {
		return admitsCertificates(t, port, ca, ca.issue(t, "good"), stolen, unlisted.issue(t, "other"))
	}
	h.EqualSlices(t, "clients that Mosquitto admits", admitted(), []bool{true, false, false})
	b, _ := importFrom(t, old)
	b.Start()
	h.EqualSlices(t, "clients that vtmq admits", admitted(), []bool{true, false, false})
}
