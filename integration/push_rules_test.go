package integration

import (
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestOnlyOperatorsPushAndProxyAndNoSecretIsShown(t *testing.T) {
	t.Parallel()
	nobody := egresstest.NewRelay(t).Address
	options := withAuth("", "remotes:\n  far: {url: 'ws://"+nobody+"/?key="+secretMark+"', username: u, password: "+secretMark+"}\n")
	options.HTTP = true
	b := h.Start(t, options)
	push := fields("topic", "t", "url", "http://u:"+secretMark+"@"+nobody+"/?key="+secretMark, "secret", secretMark)
	proxy := fields("from", "t", "remote", "far")
	alice, admin := b.Connect(asUser("alice", "")), b.Connect(asUser("admin", ""))
	wantCommandRefused(t, alice, "push", push, "operator")
	wantCommandRefused(t, alice, "proxy", proxy, "operator")
	wantCommandRefused(t, admin, "push", fields("topic", "t", "url", "ftp://"+nobody), "url")
	wantCommandRefused(t, admin, "push", fields("topic", "t", "url", "http://"+nobody, "secret", "whsec_!"), "base64")
	wantCommandRefused(t, admin, "proxy", fields("from", "t", "remote", "fur"), `"far"`)

	apiCall{command: "push", body: push, user: "admin"}.want(t, b, http.StatusOK)
	admin.Pub("t", "1")
	b.WaitLog("a push is failing")
	apiCall{command: "proxy", body: proxy, user: "admin"}.want(t, b, http.StatusOK)
	b.WaitLog("out of reach")
	if shown := (apiCall{command: "rules", user: "admin"}).send(t, b).body + b.Log(); strings.Contains(shown, secretMark) {
		t.Errorf("a secret is shown in:\n%s", shown)
	}
}

func TestAPushThatLeavesTheConfigDrainsFirst(t *testing.T) {
	t.Parallel()
	hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusServiceUnavailable))
	b := h.Start(t, h.Options{Config: "rules:\n  - push: {topic: t, url: '" + hook.URL + "'}\n"})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{})
	c.Pub("t", "before")
	b.WriteFile("config.yaml", "rules: []")
	mustReload(b)
	c.Pub("t", "after")
	if rules := w.list(); len(rules) != 1 || !rules[0].Draining || rules[0].Waiting != 1 {
		t.Fatalf("the rules are %+v, want one that drains one message", rules)
	}

	hook.Answer(egresstest.Status(http.StatusOK))
	h.Eventually(t, "the rule to go", func() bool { return len(w.list()) == 0 })
	for _, body := range hook.Bodies(1) {
		h.Equal(t, "body", body, "before")
	}
}
