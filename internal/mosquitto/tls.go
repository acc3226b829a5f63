package mosquitto

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

// Certificates and keys are used where they are, so that renewing them goes on as before. Only what vtmq needs in another form is copied.

func (t *translation) addListenerTLS(l *listener) {
	from := l.from.Section
	caFile, caPath := t.take(from, "cafile"), t.take(from, "capath")
	t.addCertificate(&l.fields, t.take(from, "certfile"), t.take(from, "keyfile"), caFile)
	if t.take(from, "require_certificate").True() {
		l.fields.add("client_ca", quote(t.authorities(caFile, caPath)), "")
		if d := t.take(from, "crlfile"); d != nil {
			path, _ := t.readFile(d)
			l.fields.add("crl", quote(path), "")
		}
	}
	if l.commonNames = t.take(from, "use_identity_as_username").True(); l.commonNames {
		l.fields.add("use_common_name", "true", "")
	}
	switch d := t.take(from, "tls_version"); d.Word() {
	case "tlsv1.3":
		l.fields.add("min_tls", "1.3", "")
	case "", "tlsv1.2":
	default:
		t.leave(d, "TLS 1.2 is the oldest version that vtmq speaks. Update the clients that lack it.")
	}
}

// readFile returns the path and the text of the file that a line names, or stops the import.
func (t *translation) readFile(d *conf.Directive) (path, text string) {
	path = t.paths.Find(d.Value)
	text, err := conf.ReadText(path)
	if err != nil {
		t.stop(d.FileError(err))
	}
	return path, text
}

func (t *translation) addCertificate(fields *mapping, cert, key, caFile *conf.Directive) {
	if key == nil {
		t.stop(cert.Errorf("it needs its key"))
		return
	}
	keyPath, _ := t.readFile(key)
	fields.add("cert", quote(t.wholeChain(cert, caFile)), "")
	fields.add("key", quote(keyPath), "")
}

// wholeChain returns the path of a file with the certificate and the intermediate ones above it. Mosquitto takes those from the
// cafile if the certfile has none, which is how most guides set up Let's Encrypt. vtmq sends just what is in the one file.
func (t *translation) wholeChain(cert, caFile *conf.Directive) string {
	path, text := t.readFile(cert)
	chain := parseCertificates(text)
	if len(chain) != 1 || caFile == nil {
		return path
	}
	_, text = t.readFile(caFile)
	intermediates := slices.DeleteFunc(parseCertificates(text), func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, c.RawIssuer) })
	for {
		i := slices.IndexFunc(intermediates, func(c *x509.Certificate) bool { return chain[len(chain)-1].CheckSignatureFrom(c) == nil })
		if i < 0 {
			break
		}
		chain = append(chain, intermediates[i])
		intermediates = slices.Delete(intermediates, i, i+1)
	}
	if len(chain) == 1 {
		return path
	}
	certbots := filepath.Join(filepath.Dir(path), "fullchain.pem")
	text, _ = conf.ReadText(certbots) // Where there is none, a copy is made.
	if whole := parseCertificates(text); len(whole) > 1 && whole[0].Equal(chain[0]) {
		return certbots
	}
	var joined []byte
	for _, c := range chain {
		joined = append(joined, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	name := t.addFile("chain", ".pem", string(joined))
	t.note("%s: vtmq needs the certificate and its intermediates in one file, so %s is a copy of both. Renew that file from now on.", cert, name)
	return name
}

func parseCertificates(text string) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, c)
		}
	}
	return certificates
}

// hashedName is what 'openssl rehash' makes. Mosquitto trusts no other file in a capath.
var hashedName = regexp.MustCompile(`^[0-9a-f]{8}\.[0-9]+$`)

// authorities returns the path of one file with the authorities that Mosquitto trusts. One of the two lines must be there.
func (t *translation) authorities(caFile, caPath *conf.Directive) string {
	var path, text string
	if caFile != nil {
		path, text = t.readFile(caFile)
	}
	if caPath == nil {
		return path
	}
	dir := t.paths.Find(caPath.Value)
	entries, err := os.ReadDir(dir)
	var hashed strings.Builder
	for _, entry := range entries {
		if hashedName.MatchString(entry.Name()) {
			one, _ := conf.ReadText(filepath.Join(dir, entry.Name())) // Mosquitto, too, passes over a broken link.
			hashed.WriteString("\n" + one)
		}
	}
	if hashed.Len() == 0 {
		if err == nil {
			err = fmt.Errorf("%s has no certificate under a name that 'openssl rehash' gives, so nobody is trusted", dir)
		}
		if caFile == nil {
			t.stop(caPath.FileError(err))
		}
		return path
	}
	name := t.addFile("authorities", ".pem", text+hashed.String())
	t.note("%s: %s is a copy of the authorities that Mosquitto trusts there. Add and remove them in that file from now on.", caPath, name)
	return name
}
