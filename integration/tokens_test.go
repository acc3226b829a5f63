package integration

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	rcUnavailable = 0x88
	tokenSecret   = secretMark + "-that-is-at-least-32-bytes-long"
	tokenKeys     = "  jwt: {secret: " + tokenSecret + ", tenant_claim: tenant, acl_claim: acl, operators: [boss]}\n"
)

// signToken uses no library, so that the broker's is checked against the format itself. Claims are JSON members.
func signToken(header, claims string, sign func(text []byte) []byte) string {
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte("{"+header+"}")) + "." + encode([]byte("{"+claims+"}"))
	return text + "." + encode(sign([]byte(text)))
}

func signWithSecret(secret, claims string) string {
	return signToken(`"alg":"HS256"`, claims, func(text []byte) []byte {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(text)
		return mac.Sum(nil)
	})
}

func claimsFor(user string, more ...string) string {
	return strings.Join(append(more, fmt.Sprintf(`"sub":%q,"exp":%d`, user, time.Now().Add(time.Hour).Unix())), ",")
}

func withToken(clientID, token string) h.Login {
	return h.Login{ID: clientID, User: "any name", Password: token}
}

func tokenLogin(clientID, user string, claims ...string) h.Login {
	return withToken(clientID, signWithSecret(tokenSecret, claimsFor(user, claims...)))
}

type signingKey struct {
	id string
	ed25519.PrivateKey
}

func newSigningKey(id string) signingKey {
	seed := sha256.Sum256([]byte(id))
	return signingKey{id, ed25519.NewKeyFromSeed(seed[:])}
}

func (k signingKey) login(clientID, claims string) h.Login {
	return withToken(clientID, signToken(fmt.Sprintf(`"alg":"EdDSA","kid":%q`, k.id), claims, func(text []byte) []byte { return ed25519.Sign(k.PrivateKey, text) }))
}

func (k signingKey) jwk() string {
	return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}`, k.id, base64.RawURLEncoding.EncodeToString(k.Public().(ed25519.PublicKey)))
}

func (k signingKey) pem(t *testing.T) string {
	der, err := x509.MarshalPKIXPublicKey(k.Public())
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func bearerStatus(t *testing.T, b *h.Broker, token string) int {
	t.Helper()
	return apiCall{command: "status", body: "{}", token: token}.send(t, b).status
}

// wantExpiry has a token run out under its connection. It tries a later expiry if a busy machine lets the first pass before the login.
func wantExpiry(t *testing.T, b *h.Broker) {
	t.Helper()
	for lifetime := int64(2); ; lifetime *= 2 {
		expiry := time.Unix(time.Now().Unix()+lifetime, 0)
		login, c := withToken("brief", signWithSecret(tokenSecret, fmt.Sprintf(`"sub":"brief","exp":%d`, expiry.Unix()))), b.Dial()
		if connack := c.Connect(login); connack.Code != 0 && time.Now().After(expiry) {
			continue
		}
		if wantCutOff(t, c); time.Now().Before(expiry) {
			t.Errorf("the connection ended %s before its token", time.Until(expiry))
		}
		t.Logf("the connection ended %s after its token", time.Since(expiry))
		wantConnack(t, b, login, rcBadLogin)
		return
	}
}

func TestTokens(t *testing.T) {
	t.Parallel()
	options := withAuth("user carol\ntopic carol/#\n", tokenKeys+"log_level: debug\n")
	options.HTTP = true
	b := h.Start(t, options)
	admin := b.Connect(asUser("admin", "admin")).Subscribe(1, "$tenant/#")
	storeUser(admin, "stored")

	carol := b.Connect(tokenLogin("c", "carol"))
	carol.Pub("carol/1", "by the file's lines")
	wantPuback(t, carol, "other", rcNotAuthorized)
	device := b.Connect(tokenLogin("c", "carol", `"tenant":"acme"`, `"acl":["topic up"]`))
	device.Pub("up", "by its own")
	wantPuback(t, device, "carol/1", rcNotAuthorized)
	admin.Want("$tenant/acme/up by its own")

	for _, name := range []string{"admin", "alice", "stored"} {
		wantConnack(t, b, tokenLogin("", name), rcNotAuthorized)
	}
	for _, login := range []h.Login{
		withToken("", signWithSecret(tokenSecret+"x", claimsFor("carol"))),
		withToken("", signWithSecret(tokenSecret, `"sub":"carol"`)),
		withToken("", signToken(`"alg":"none"`, claimsFor("carol"), func([]byte) []byte { return nil })),
		newSigningKey("k").login("", claimsFor("carol")),
		tokenLogin("", ""), tokenLogin("", "local::carol"), tokenLogin("", "$in-process"), tokenLogin("", "carol", `"nbf":4000000000`),
		tokenLogin("", "carol", `"tenant":""`), tokenLogin("", "carol", `"tenant":7`), tokenLogin("", "carol", `"tenant":"a/b"`),
		tokenLogin("", "carol", `"acl":{}`), tokenLogin("", "carol", `"acl":["user admin"]`),
	} {
		wantConnack(t, b, login, rcBadLogin)
	}

	h.Equal(t, "a listed operator", bearerStatus(t, b, tokenLogin("", "boss").Password), http.StatusOK)
	h.Equal(t, "that name in a tenant", bearerStatus(t, b, tokenLogin("", "boss", `"tenant":"acme"`).Password), http.StatusForbidden)
	h.Equal(t, "a user", bearerStatus(t, b, tokenLogin("", "carol").Password), http.StatusForbidden)
	h.Equal(t, "the name of the file's operator", bearerStatus(t, b, tokenLogin("", "admin").Password), http.StatusUnauthorized)
	b.Connect(tokenLogin("", "boss")).Subscribe(1, "$tenant/#").MustControl("users", `{}`)

	wantExpiry(t, b)
	if log := b.Log(); strings.Contains(log, "eyJ") || strings.Contains(log, secretMark) {
		t.Errorf("a token or the secret is in the log:\n%s", log)
	}
}

// wantRightsKept has two tokens of one user bring different rights, which their sessions keep across an interruption.
func wantRightsKept(t *testing.T, b *h.Broker, interrupt func()) {
	t.Helper()
	session := func(id string, lines ...string) h.Login {
		acl, _ := json.Marshal(append(lines, "topic $marker/#"))
		login := tokenLogin(id, "fleet", `"acl":`+string(acl))
		login.Resume = true
		return login
	}
	for _, id := range []string{"a", "b"} {
		login := session(id, "topic data/"+id)
		login.Will = &h.Message{Topic: "data/a", Payload: "will of " + id, QoS: 1, Props: h.Props{h.WillDelay.Int(3600)}}
		c := b.Connect(login).Subscribe(1, "data/#", "$me/#")
		c.MustControl("subscribe", `{"topic":"data/#"}`)
		c.Drop()
	}
	interrupt()
	admin := b.Connect(asUser("admin", "admin"))
	for _, name := range []string{"data/a", "data/b", "data/c"} {
		admin.Pub(name, "offline")
	}
	b.Connect(session("a", "topic data/#")).WantUnordered("data/a offline", "$me/data/a offline")
	admin.Pub("data/c", "under the new token")
	admin.Subscribe(1, "data/#").MustControl("kick", `{"client":"b"}`)
	admin.Want() // b could not write to the topic of its will
	b.Connect(session("a", "topic data/a")).WantUnordered()
}

func TestATokensRightsBelongToItsSession(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: adminOnly + tokenKeys})
	wantRightsKept(t, b, b.Crash)
}

func TestTokenKeysRotate(t *testing.T) {
	t.Parallel()
	old, next := newSigningKey("old"), newSigningKey("next")
	var served atomic.Pointer[string]
	var fetches atomic.Int64
	serve := func(keys ...string) { served.Store(new(`{"keys":[` + strings.Join(keys, ",") + `]}`)) }
	jwks := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		fmt.Fprint(w, *served.Load())
	}))
	defer jwks.Close()
	serve(old.jwk(), `{"kty":"unknown"}`, `{"kty":"oct","k":"`+base64.RawURLEncoding.EncodeToString([]byte(tokenSecret))+`"}`)
	b := h.Start(t, h.Options{Config: "auth:\n  jwt: {jwks_url: '" + jwks.URL + "', issuer: us, audience: mqtt, user_claim: device}\n"})
	valid := claimsFor("ignored", `"device":"d1","iss":"us","aud":["web","mqtt"]`)

	first := b.Connect(old.login("first", valid))
	wantConnack(t, b, old.login("", strings.Replace(valid, `"us"`, `"them"`, 1)), rcBadLogin)
	wantConnack(t, b, old.login("", strings.Replace(valid, `"mqtt"`, `"mail"`, 1)), rcBadLogin)
	wantConnack(t, b, withToken("", signWithSecret(tokenSecret, valid)), rcBadLogin)
	wantConnack(t, b, h.Login{User: "d1", Password: "no token"}, rcBadLogin)
	h.Equal(t, "fetches", fetches.Load(), 1)

	serve(next.jwk())
	second := b.Connect(next.login("second", valid))
	wantConnack(t, b, old.login("", valid), rcBadLogin)
	mustReload(b)
	wantCutOff(t, first)
	jwks.Close()
	mustReload(b)
	second.Ping()
	wantConnack(t, b, next.login("", valid), rcUnavailable)
}

func TestTokenKeyFileInARealm(t *testing.T) {
	t.Parallel()
	old, next := newSigningKey("old"), newSigningKey("next")
	b := h.Start(t, h.Options{
		Config: "listeners: [{url: 'mqtt://127.0.0.1:0', realm: fleet}]\n" + adminOnly + "realms: {fleet: {jwt: {key_file: key.pem}}}\n",
		Files:  map[string]string{"key.pem": old.pem(t)}, HTTP: true,
	})
	b.Connect(old.login("d", claimsFor("admin")))
	wantParts(t, apiCall{command: "clients", body: "{}", user: "admin"}.send(t, b).body, `"fleet::admin"`)
	wantConnack(t, b, withToken("", signWithSecret(old.pem(t), claimsFor("d"))), rcBadLogin) // the public key as a secret
	b.WriteFile("key.pem", next.pem(t))
	wantConnack(t, b, next.login("", claimsFor("d")), 0)

	apiCall{command: "user", body: `{"user":"fleet::ann","password":"` + passwordOf("ann") + `","operator":true}`, user: "admin"}.want(t, b, http.StatusOK)
	b.Connect(asUser("ann", "a")).MustControl("users", `{}`)
	apiCall{command: "status", body: "{}", user: "ann"}.want(t, b, http.StatusOK)
}

func TestLoginSettingsAreChecked(t *testing.T) {
	t.Parallel()
	for section, cause := range map[string]string{
		"jwt: {issuer: us}": "one of jwks_url, key_file and secret",
		"jwt: {key_file: k, secret: " + tokenSecret + "}":     "one of jwks_url, key_file and secret",
		"jwt: {secret: " + secretMark + "}":                   "at least 32 bytes",
		"jwt: {key_file: config.yaml}":                        "no public key",
		"jwt: {jwks_url: 'http://192.0.2.1/keys'}":            "https",
		"http: {url: 'ftp://u:" + secretMark + "@localhost'}": "https",
		"http: {timeout: 1s}":                                 "url",
	} {
		got := h.Prepare(t, h.Options{Config: "auth: {" + section + "}\n"}).CLI("check")
		if wantExit(t, got, 1, cause); strings.Contains(got.Stderr, secretMark) {
			t.Errorf("the secret is in %s", got)
		}
	}
}

func TestClusterLogins(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{Config: adminOnly + tokenKeys})
	c.operator = "admin"
	leader, follower, other := c.startAll().roles()
	addFleet(t, follower, leader, other)

	admin := other.Connect(asUser("admin", "admin"))
	storeUser(admin, "ann", `"operator":true`)
	apiCall{command: "status", body: "{}", user: "ann"}.want(t, follower, http.StatusOK)
	moved, kept := follower.Connect(asUser("dev1", "moved")), follower.Connect(asUser("dev2", "kept"))
	admin.MustControl("user", `{"user":"dev1","tenant":"elsewhere"}`)
	admin.MustControl("user", `{"user":"dev2","acl":["topic a"]}`)
	wantCutOff(t, moved)
	wantPuback(t, kept, "b", rcNotAuthorized)
	wantExpiry(t, follower)

	// A reload reaches every node, and names the one that refuses.
	leader.WriteFile("config.yaml", "auth: [")
	wantCommandRefused(t, admin, "reload", `{}`, c.name(leader)+": ")
	follower.WaitLog("msg=reloaded")
	c.configure(c.index(leader), adminOnly+tokenKeys, "")
	admin.MustControl("reload", `{}`)
	admin.Disconnect()

	wantRightsKept(t, other, leader.Stop)
	kept.Pub("a", "under the next leader")
	wantPuback(t, kept, "b", rcNotAuthorized)
	wantConnack(t, follower, asUser("dev3", ""), 0)
}

func TestReloadCommand(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", ""))
	bob := b.Connect(asUser("bob", "b"))
	wantCommandRefused(t, bob, "reload", `{}`, "only an operator")
	b.WriteFile("passwd", passwordFile("admin"))
	b.WriteFile("acl", "nonsense")
	wantExit(t, adminCLI(t, b, "", "reload"), 1, "ACL file", "line 1")
	bob.Ping()
	b.WriteFile("acl", baseACL)
	wantExit(t, adminCLI(t, b, "", "reload"), 0, "reloaded")
	wantCutOff(t, bob)
}
