package route

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
)

// A Pass says who a publisher is, for the length of one lease.
type Pass struct {
	Client  string `json:"client"`
	Key     []byte `json:"key"`
	Expires Time   `json:"expires"`
	// MinGrant is the number of the publisher's oldest grant that still holds.
	MinGrant uint64 `json:"floor"`
}

// A Grant lets one publisher deliver one topic's messages to one subscriber, while it has a Pass.
type Grant struct {
	Number uint64 `json:"number"`
	// From and To are the public keys of the two.
	From   []byte `json:"from"`
	To     []byte `json:"to"`
	Copies []Copy `json:"copies"`
}

// A Copy is one name under which a subscriber gets a message.
type Copy struct {
	As string `json:"as"`
	// Subscription is the identifier of a subscription that it is for.
	Subscription uint32 `json:"subscription,omitempty"`
}

// A token is a Pass or a Grant, which the broker signs. Its kind is signed too, so that one cannot be used as
// the other.
type token interface {
	Pass | Grant
	kind() byte
}

func (Pass) kind() byte  { return 'p' }
func (Grant) kind() byte { return 'g' }

// A signed token is the issuer's public key, the signature, the kind, and the token as JSON.
const headSize = ed25519.PublicKeySize + ed25519.SignatureSize

// MaxToken is more than any signed token takes, even if JSON escapes all its text.
const MaxToken = 8 * MaxName

// Sign returns a signed token.
func Sign[P token](issuer ed25519.PrivateKey, p P) []byte {
	body, _ := json.Marshal(p) // a token holds nothing that can fail
	body = append([]byte{p.kind()}, body...)
	signed := make([]byte, 0, headSize+len(body))
	signed = append(signed, issuer.Public().(ed25519.PublicKey)...)
	return append(append(signed, ed25519.Sign(issuer, body)...), body...)
}

// IssuerOf is the key that claims to have signed a token. The reader decides whether to trust it.
func IssuerOf(signed []byte) string { return string(signed[:min(len(signed), ed25519.PublicKeySize)]) }

// ErrForged means that a token was not signed by the issuer that it names, or is of another kind.
var ErrForged = errors.New("the token is not one that its issuer signed")

// Verify reads a signed token.
func Verify[P token](signed []byte) (p P, err error) {
	if len(signed) <= headSize || signed[headSize] != p.kind() ||
		!ed25519.Verify(signed[:ed25519.PublicKeySize], signed[headSize:], signed[ed25519.PublicKeySize:headSize]) {
		return p, ErrForged
	}
	return p, json.Unmarshal(signed[headSize+1:], &p)
}
