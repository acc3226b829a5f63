package hooks

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/vtmq/vtmq/internal/access"
)

func TestTokensByKindOfKey(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	strong, err := rsa.GenerateKey(rand.Reader, 2048)
	must(err)
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	must(err)
	curve, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	var file []byte
	for _, key := range []crypto.Signer{strong, weak, curve} {
		der, err := x509.MarshalPKIXPublicKey(key.Public())
		must(err)
		file = append(file, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})...)
	}
	path := filepath.Join(t.TempDir(), "keys.pem")
	must(os.WriteFile(path, file, 0o600))
	hook, err := newTokenLogin(access.TokenSettings{KeyFile: path}, must)
	must(err)

	for signing, admitted := range map[*jose.SigningKey]bool{
		{Algorithm: jose.RS256, Key: strong}: true, {Algorithm: jose.PS512, Key: strong}: true, {Algorithm: jose.ES256, Key: curve}: true,
		{Algorithm: jose.RS256, Key: weak}: false, {Algorithm: jose.HS256, Key: file}: false,
	} {
		signer, err := jose.NewSigner(*signing, nil)
		must(err)
		signed, err := signer.Sign(fmt.Appendf(nil, `{"sub":"ann","exp":%d}`, time.Now().Add(time.Hour).Unix()))
		must(err)
		token, err := signed.CompactSerialize()
		must(err)
		if id, err := hook.Login(t.Context(), access.Credentials{Password: []byte(token)}); (err == nil && id.Name == "ann") != admitted {
			t.Errorf("%s: got %+v, %v, want admitted=%t", signing.Algorithm, id, err, admitted)
		}
	}
}

func FuzzClaims(f *testing.F) {
	for _, seed := range []string{
		`{"sub":"a","iss":"us","exp":4000000000,"t":"acme","acl":["topic a"]}`, `{"sub":"a","iss":"us","EXP":4000000000}`,
		`{"sub":"a","iss":"them","ISS":"us","exp":4e9}`, `{"sub":"a","iss":"us","exp":4e9,"":["topic #"]}`, `null`,
	} {
		f.Add([]byte(seed))
	}
	hook := tokenLogin{TokenSettings: access.TokenSettings{Issuer: "us", TenantClaim: "t"}}
	f.Fuzz(func(t *testing.T, claims []byte) {
		began := time.Now()
		if id, err := hook.readClaims(claims); err == nil && (!id.Expires.After(began) || id.ACL != nil) {
			t.Errorf("%s gave %+v", claims, id)
		}
	})
}
