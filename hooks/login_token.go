package hooks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	exactjson "github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
)

// clockSkew is how far the issuer's clock may be ahead of this one. An expiry gets no such allowance.
const clockSkew = time.Minute

// The config decides which of these lists applies, and a token's header only chooses within it.
// So no public key is ever taken for a shared secret.
var (
	secretAlgorithms = []jose.SignatureAlgorithm{jose.HS256, jose.HS384, jose.HS512}
	publicAlgorithms = []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	}
)

var (
	errBadSignature = message.Refuse(message.BadLogin, "the token is not signed with a key that the broker trusts")
	errTokenExpired = message.Refuse(message.NotAuthorized, "the token has expired")
)

// tokenLogin is the login hook for JSON Web Tokens.
type tokenLogin struct {
	access.TokenSettings
	keys *keySet // nil if there is a secret
}

func newTokenLogin(s access.TokenSettings, report func(error)) (*tokenLogin, error) {
	h := &tokenLogin{TokenSettings: s}
	switch {
	case s.JWKSURL != "":
		client, err := newServiceClient(s.CA, 1)
		if err != nil {
			return nil, err
		}
		h.keys = newKeySet(readJWKS(client, s.JWKSURL), report)
	case s.KeyFile != "":
		h.keys = newKeySet(readKeyFile(s.KeyFile), report)
		if err := h.keys.fetch(context.Background()); err != nil {
			return nil, fmt.Errorf("key_file %s: %w", s.KeyFile, err)
		}
	}
	return h, nil
}

func (*tokenLogin) Kind() message.LoginMethod { return message.ByToken }

// Login takes any password that has the form of a token. The user name beside it counts for nothing.
func (h *tokenLogin) Login(ctx context.Context, c access.Credentials) (access.Identity, error) {
	if c.Certified || !bytes.HasPrefix(c.Password, []byte("ey")) || bytes.Count(c.Password, []byte(".")) != 2 {
		return access.Identity{}, access.ErrPass
	}
	began := time.Now()
	token, err := h.parse(c)
	if err != nil {
		return access.Identity{}, err
	}
	claims, err := h.verify(ctx, token, time.Time{})
	if errors.Is(err, errBadSignature) && h.keys != nil { // its key may be new
		claims, err = h.verify(ctx, token, began)
	}
	if err != nil {
		return access.Identity{}, err
	}
	return h.identity(claims)
}

// Renew ends a login whose key is gone. It lets one go on whose keys are at the same place, but cannot be fetched just now.
func (h *tokenLogin) Renew(ctx context.Context, c access.Credentials, old access.Identity) (access.Identity, error) {
	token, err := h.parse(c)
	if err != nil {
		return access.Identity{}, err
	}
	claims, err := h.verify(ctx, token, time.Time{})
	if errors.Is(err, errNoKeys) && old.Source == h.source() {
		claims, err = token.UnsafePayloadWithoutVerification(), nil // it was verified at the login
	}
	if err != nil {
		return access.Identity{}, err
	}
	return h.identity(claims)
}

func (h *tokenLogin) source() string { return cmp.Or(h.JWKSURL, h.KeyFile) }

func (h *tokenLogin) parse(c access.Credentials) (*jose.JSONWebSignature, error) {
	algorithms := publicAlgorithms
	if h.keys == nil {
		algorithms = secretAlgorithms
	}
	token, err := jose.ParseSignedCompact(string(c.Password), algorithms)
	if err != nil {
		return nil, message.Refuse(message.BadLogin, "the token cannot be read, or its algorithm is not one of %v", algorithms)
	}
	return token, nil
}

// verify returns the token's claims. The keys that it uses were fetched after since.
func (h *tokenLogin) verify(ctx context.Context, token *jose.JSONWebSignature, since time.Time) ([]byte, error) {
	keys := []jose.JSONWebKey{{Key: []byte(h.Secret)}}
	if h.keys != nil {
		var err error
		if keys, err = h.keys.get(ctx, since); err != nil {
			return nil, err
		}
	}
	header := token.Signatures[0].Header
	for _, key := range keys {
		if key.KeyID != "" && header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if claims, err := token.Verify(key.Key); err == nil {
			return claims, nil
		}
	}
	return nil, errBadSignature
}

func (h *tokenLogin) identity(payload []byte) (access.Identity, error) {
	id, err := h.readClaims(payload)
	if err != nil {
		return id, message.Refuse(message.BadLogin, "the token %v", err)
	}
	return id, nil
}

func (h *tokenLogin) readClaims(payload []byte) (id access.Identity, _ error) {
	var registered jwt.Claims
	var claims map[string]json.RawMessage
	// Names are matched exactly, so a claim that the token's holder may set cannot pass for another in a different case.
	if cmp.Or(exactjson.Unmarshal(payload, &registered), json.Unmarshal(payload, &claims)) != nil {
		return id, errors.New("has claims that cannot be read")
	}
	expected := jwt.Expected{Issuer: h.Issuer}
	if h.Audience != "" {
		expected.AnyAudience = jwt.Audience{h.Audience}
	}
	switch err := registered.ValidateWithLeeway(expected, clockSkew); {
	case registered.Expiry == nil:
		return id, errors.New("has no expiry")
	case !registered.Expiry.Time().After(time.Now()):
		return id, errors.New("has expired")
	case errors.Is(err, jwt.ErrInvalidIssuer):
		return id, errors.New("is from another issuer")
	case errors.Is(err, jwt.ErrInvalidAudience):
		return id, errors.New("is for another audience")
	case err != nil:
		return id, errors.New("is not valid yet")
	}
	id.Expires, id.Source = registered.Expiry.Time(), h.source()
	userClaim := cmp.Or(h.UserClaim, "sub")
	if json.Unmarshal(claims[userClaim], &id.Name) != nil {
		return id, fmt.Errorf("has no text in the claim %s", userClaim)
	}
	delete(claims, "") // it is the name of a claim that is not configured
	if err := readRights(&id, claims[h.TenantClaim], claims[h.ACLClaim]); err != nil {
		return id, fmt.Errorf("cannot be used: %w", err)
	}
	return id, nil
}

// readRights reads the tenant and the ACL lines that a token or a service gives. Either may be missing or null.
// Anything else that cannot be read is an error, since to pass over it would widen the client's rights.
func readRights(id *access.Identity, tenant, acl json.RawMessage) error {
	given := func(value json.RawMessage) bool { return value != nil && string(value) != "null" }
	if given(tenant) && (json.Unmarshal(tenant, &id.Tenant) != nil || id.Tenant == "") {
		return errors.New("its tenant is empty, or is not text")
	}
	if given(acl) && json.Unmarshal(acl, &id.ACL) != nil {
		if id.ACL = make([]string, 1); json.Unmarshal(acl, &id.ACL[0]) != nil {
			return errors.New("its acl is not a list of lines")
		}
	}
	return nil
}

// endAtExpiry has an accepted connection end with its login.
func (c *conn) endAtExpiry(expires time.Time) {
	if !expires.IsZero() {
		c.login.expiry = time.AfterFunc(time.Until(expires), func() { c.client.Disconnect(errTokenExpired) })
	}
}
