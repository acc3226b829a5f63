package route

import (
	"bytes"
	"crypto/ed25519"
	"math"
	"slices"
	"strings"
	"testing"
)

var issuer = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// FuzzVerify requires that nothing but what was signed passes as the issuer's, and only as its own kind.
func FuzzVerify(f *testing.F) {
	pass := Sign(issuer, Pass{Client: "shop", Key: []byte("key"), Expires: 60_000})
	grant := Sign(issuer, Grant{Number: 7, Copies: []Copy{{As: "orders/new"}}})
	for _, seed := range [][]byte{pass, grant, pass[:headSize], nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, signed []byte) {
		trusted := IssuerOf(signed) == IssuerOf(pass)
		if _, err := Verify[Pass](signed); (trusted && err == nil) != bytes.Equal(signed, pass) {
			t.Errorf("as a pass: %v", err)
		}
		if _, err := Verify[Grant](signed); (trusted && err == nil) != bytes.Equal(signed, grant) {
			t.Errorf("as a grant: %v", err)
		}
	})
}

func TestTheLargestPapersFit(t *testing.T) {
	key := make([]byte, ed25519.PublicKeySize)
	// JSON takes six bytes for this character.
	copies := slices.Repeat([]Copy{{strings.Repeat("<", MaxName/MaxCopies), math.MaxUint32}}, MaxCopies)
	for _, signed := range [][]byte{
		Sign(issuer, Pass{strings.Repeat("<", MaxClientID), key, math.MaxInt64, math.MaxUint64}),
		Sign(issuer, Grant{math.MaxUint64, key, key, copies}),
	} {
		if len(signed) > MaxToken {
			t.Errorf("a token has %d bytes, and the limit is %d", len(signed), MaxToken)
		}
	}
}
