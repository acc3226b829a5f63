package integration

import (
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// The listeners of realmsConfig, in order.
const (
	outsideListener = iota // the auth section, where alice may use plant/#
	localListener          // anonymous, with no ACL
	partnerListener        // another alice, with another password, who may use partner/#
	guestListener          // anonymous clients and the users of the auth section, who may only read plant/public
)

const (
	realmsConfig = `listeners:
  - {url: "mqtt://127.0.0.1:0"}
  - {url: "mqtt://127.0.0.1:0", realm: local}
  - {url: "mqtt://127.0.0.1:0", realm: partners}
  - {url: "mqtt://127.0.0.1:0", realm: guests}
realms:
  local: {allow_anonymous: true}
  partners: {password_file: partners.passwd, acl_file: partners.acl, operators: [boss]}
  guests: {password_file: passwd, acl_file: guests.acl, allow_anonymous: true}
`
	partnersACL = "user alice\ntopic partner/#\npattern readwrite own/%u\n" + baseACL
	guestsACL   = "topic read plant/public\nuser alice\ntopic read plant/public\npattern readwrite $marker/#\n"
)

func withRealms() h.Options {
	options := withAuth("user alice\ntopic plant/#\n", realmsConfig)
	options.Files["partners.acl"], options.Files["guests.acl"] = partnersACL, guestsACL
	options.Files["partners.passwd"] = passwordFile("boss") + passwordLine("alice", "partner") + passwordLine("admin", "partner")
	options.HTTP = true
	return options
}

func asPartner(user, clientID string) h.Login {
	return h.Login{ID: clientID, User: user, Password: "partner", Resume: clientID != ""}
}

// reloadRealms puts realmsConfig in force, with pairs of old and new text replaced.
func reloadRealms(b *h.Broker, outcome string, changes ...string) string {
	b.WriteFile("config.yaml", authSection+strings.NewReplacer(changes...).Replace(realmsConfig))
	return hangUp(b, outcome)
}

func TestEachListenerHasTheLoginsAndRightsOfItsRealm(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withRealms())
	wantConnack(t, b.Listener(outsideListener), h.Login{}, rcNotAuthorized)
	wantConnack(t, b.Listener(outsideListener), asPartner("alice", ""), rcBadLogin)
	wantConnack(t, b.Listener(partnerListener), asUser("alice", ""), rcBadLogin)
	wantConnack(t, b.Listener(partnerListener), h.Login{}, rcNotAuthorized)

	anyone := b.Listener(localListener).Connect(h.Login{User: "admin", Password: "made up"})
	anyone.Retain("plant/kept", "1")
	anyone.Retain("plant/public", "2")
	alice := b.Listener(outsideListener).Connect(asUser("alice", "")).Subscribe(1, "#")
	partner := b.Listener(partnerListener).Connect(asPartner("alice", "")).Subscribe(1, "#")
	guest := b.Listener(guestListener).Connect(h.Login{}).Subscribe(1, "#")
	anyone.Pub("partner/x", "3")
	partner.Pub("own/alice", "4")
	wantPuback(t, partner, "plant/x", rcNotAuthorized)
	wantPuback(t, alice, "partner/x", rcNotAuthorized)
	wantPuback(t, guest, "plant/public", rcNotAuthorized)
	alice.WantUnordered("plant/kept 1", "plant/public 2")
	partner.Want("partner/x 3", "own/alice 4")
	guest.Want("plant/public 2")
}

func TestOperatorsBelongToTheirRealm(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withRealms())
	for listener, login := range map[int]h.Login{localListener: asUser("admin", ""), partnerListener: asPartner("admin", ""), guestListener: asUser("admin", "")} {
		wantCommandRefused(t, b.Listener(listener).Connect(login), "copy", `{"from":"a","to":"b"}`, "operator")
	}
	b.Listener(partnerListener).Connect(asUser("boss", "")).MustControl("copy", `{"from":"a","to":"b"}`)
	for call, status := range map[apiCall]int{
		{}: http.StatusUnauthorized, {user: "admin"}: http.StatusOK, {user: "boss"}: http.StatusOK, {user: "alice"}: http.StatusForbidden,
		{user: "admin", password: "partner"}: http.StatusUnauthorized, {user: "boss", password: "wrong"}: http.StatusUnauthorized,
	} {
		call.command, call.body = "rules", "{}"
		h.Equal(t, "the API for "+call.user, call.send(t, b).status, status)
	}
}

func TestSessionsAndWillsKeepTheirRealmAcrossACrash(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withRealms())
	b.Listener(localListener).Connect(h.Login{ID: "logger", Resume: true}).Subscribe(1, "#").Disconnect()
	b.Listener(partnerListener).Connect(asPartner("alice", "reader")).Subscribe(1, "#").Disconnect()
	for id, topic := range map[string]string{"allowed": "partner/will", "denied": "plant/will"} {
		login := asPartner("alice", id)
		login.Will = &h.Message{Topic: topic, Payload: "gone", QoS: 1, Props: h.Props{h.WillDelay.Int(3600)}}
		b.Listener(partnerListener).Connect(login)
	}
	b.Crash()

	admin := b.Connect(asUser("admin", ""))
	admin.Pub("plant/x", "1")
	admin.MustControl("kick", `{"client":"denied"}`)
	admin.MustControl("kick", `{"client":"allowed"}`)
	b.Listener(localListener).Connect(h.Login{ID: "logger", Resume: true}).Want("plant/x 1", "partner/will gone")
	b.Listener(partnerListener).Connect(asPartner("alice", "reader")).Want("partner/will gone")
}

func TestASessionCannotBeTakenFromAnotherRealm(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withRealms())
	logger := b.Listener(localListener).Connect(h.Login{ID: "logger"})
	wantConnack(t, b.Listener(guestListener), h.Login{ID: "logger"}, rcNotAuthorized)
	logger.Ping()

	b.Connect(resumeAsUser("alice", "phone")).Subscribe(1, "plant/#").Disconnect()
	logger.Pub("plant/secret", "1")
	logger.Pub("plant/public", "2")
	wantConnack(t, b.Listener(partnerListener), asPartner("alice", "phone"), rcNotAuthorized)
	wantConnack(t, b.Listener(localListener), resumeAsUser("alice", "phone"), rcNotAuthorized)

	// With the same password file it is the same user, who then has the rights of the new listener.
	phone := b.Listener(guestListener).Connect(resumeAsUser("alice", "phone"))
	logger.Pub("plant/secret", "3")
	logger.Pub("plant/public", "4")
	phone.Want("plant/public 2", "plant/public 4")
}

func TestRulesTellTheUsersOfRealmsApart(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withRealms())
	admin := b.Connect(asUser("admin", ""))
	admin.MustControl("subscribe", `{"user":"*ice","topic":"for/auth","as":"$me/a"}`)
	admin.MustControl("subscribe", `{"user":"partners::al*","topic":"for/partners","as":"$me/p"}`)
	admin.MustControl("copy", `{"from":"in","to":"named","when":"user != \"\""}`)
	admin.MustControl("bind", `{"client":"*","from":"mine","to":"users/{user}"}`)
	alice := b.Connect(asUser("alice", "")).Subscribe(1, "$me/#")
	partner := b.Listener(partnerListener).Connect(asPartner("alice", "p1")).Subscribe(1, "$me/#")
	admin.Pub("for/auth", "1")
	admin.Pub("for/partners", "2")
	alice.Want("$me/a 1")
	partner.Want("$me/p 2")

	admin.Subscribe(1, "named", "mine", "users/#")
	anyone := b.Listener(localListener).Connect(h.Login{})
	anyone.Pub("in", "3")
	anyone.Pub("mine", "4")
	admin.Want("mine 4")

	ask := func(command, body string) string {
		return apiCall{command: command, body: body, user: "admin"}.send(t, b).body
	}
	wantParts(t, ask("clients", "{}"), `"partners::alice"`, `"local::"`)
	wantParts(t, ask("explain", `{"client":"p1","topic":"plant/x"}`), "in the realm partners, no ACL line lets p1 (user partners::alice) write to plant/x")
	wantParts(t, ask("explain", `{"user":"local::","topic":"plant/x"}`), "in the realm local, having no ACL file lets")
	wantParts(t, ask("copy", `{"from":"plant/#","to":"partner/#","dry_run":true}`), "the user partners::alice would read through partner/# what is published on plant/#")
}

func TestReloadChangesRealms(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withRealms())
	admin := b.Connect(asUser("admin", ""))
	partner := b.Listener(partnerListener).Connect(asPartner("alice", "")).Subscribe(1, "#")
	guest, anyone := b.Listener(guestListener).Connect(h.Login{}), b.Listener(localListener).Connect(h.Login{})
	b.Listener(localListener).Connect(h.Login{ID: "logger", Resume: true}).Subscribe(1, "log").Disconnect()
	partner.Pub("partner/x", "1")

	b.WriteFile("partners.acl", "user alice\ntopic read plant/#\n"+baseACL)
	wantParts(t, reloadRealms(b, "reload refused", "realm: local", "realm: locale"), `did you mean \"local\"`)
	partner.Pub("partner/x", "2")
	reloadRealms(b, "msg=reloaded", "guests.acl, allow_anonymous: true", "guests.acl")
	wantReason(t, "a guest that is no longer admitted", guest.WaitClosed(), rcNotAuthorized)
	wantPuback(t, partner, "partner/x", rcNotAuthorized)
	anyone.Pub("plant/x", "3")
	partner.Want("partner/x 1", "partner/x 2", "plant/x 3")

	// The session of a realm that is gone has no rights until its client is back.
	admin.Pub("log", "before")
	reloadRealms(b, "msg=reloaded", "local", "inside")
	wantReason(t, "a client whose listener has another realm", anyone.WaitClosed(), rcNotAuthorized)
	admin.Pub("log", "meanwhile")
	logger := b.Listener(localListener).Connect(h.Login{ID: "logger", Resume: true})
	admin.Pub("log", "after")
	logger.Want("log before", "log after")
	if lines := b.LogLines("only after a restart"); len(lines) > 0 {
		t.Errorf("a realm needs no restart: %s", lines)
	}
}

func TestCheckCoversRealms(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, withRealms())
	wantExit(t, b.CLI("check"), 0, "is valid")
	wantExit(t, b.CLI("check", "--listen", "0.0.0.0:1883"), 1, "listeners have realms")
	b.WriteFile("partners.passwd", passwordFile("alice"))
	wantParts(t, b.CLI("check").Stderr, "cannot log in", "partners::boss")
	b.WriteFile("guests.acl", "topic\n")
	wantExit(t, b.CLI("check"), 1, "realm guests: ACL file guests.acl: line 1")
	for config, cause := range map[string]string{
		"realms: {local: {allow_anonymous: true}}":                                 "realms need an auth section",
		"auth: {}\nrealms: {Local: {}}":                                            `config.yaml:2: realms: "Local" cannot name a realm`,
		"auth: {}\nrealms: {local: {}}\nlisteners: [{url: ':1883', realm: local}]": "realms.local: nobody could connect",
	} {
		b.WriteFile("config.yaml", config)
		wantExit(t, b.CLI("check"), 1, cause)
	}
}

func TestACertificateCannotNameTheUserOfARealm(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, ", client_ca: clients.crt, use_common_name: true")
	for name, code := range map[string]byte{"local::": rcBadLogin, "local::alice": rcBadLogin, "aa:bb:cc:00:11:22": 0} {
		wantReason(t, name, tlsClient(t, b, "mqtts", ca.trust(ca.issue(t, name))).Connect(h.Login{}), code)
	}
}

func TestClusterWithRealms(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, withRealms())
	c.operator = "admin"
	for i := range c.nodes {
		c.configure(i, authSection+realmsConfig, "")
	}
	leader, follower, other := c.startAll().roles()
	partner := follower.Listener(partnerListener).Connect(asPartner("alice", "p")).Subscribe(1, "#")
	wantConnack(t, other, asUser("alice", "p"), rcNotAuthorized)
	anyone := other.Listener(localListener).Connect(h.Login{})
	anyone.Pub("plant/x", "1")
	anyone.Pub("partner/x", "2")
	partner.Want("partner/x 2")

	// The leader cannot know the rights of a realm that only another node has.
	c.configure(c.index(leader), authSection+strings.ReplaceAll(realmsConfig, "local", "inside"), "")
	mustReload(leader)
	wantPuback(t, anyone, "plant/x", rcNotAuthorized)
	wantParts(t, other.Listener(localListener).Dial().Connect(h.Login{}).Props.Text(h.ReasonString), "no realm local")
}
