package integration

import (
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestSecretsComeFromTheEnvironmentAndAreNeverShown(t *testing.T) {
	t.Parallel()
	hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusUnauthorized))
	push := "rules:\n- push: {topic: t, url: '" + hook.URL + "/in/${TOKEN}', secret: '${TOKEN}'}\n"
	env := []string{"TOKEN=" + secretMark}
	b := h.Start(t, h.Options{Config: push, Env: env})
	b.Connect(h.Login{}).Pub("t", "1")
	h.Equal(t, "the path", hook.Wait(1)[0].Path, "/in/"+secretMark)
	b.WaitLog("a push is failing")

	b.WriteFile("more.yaml", "- push: {topic: u, url: '"+hook.URL+"/more/${TOKEN}'}\n- copy: {from: a, to: b, when: 'payload == \"$${x}\"'}\n")
	applied := b.CLIWith(env, "apply", "more.yaml", "--json")
	wantExit(t, applied, 0)
	b.WriteFile("listed.yaml", b.MustCLI("rules", "--yaml"))
	wantParts(t, b.MustCLI("apply", "listed.yaml"), "already in force")
	b.WriteFile("config.yaml", push+"auth: {password_file: '${TOKEN}'}\n")
	wantParts(t, hangUp(b, "reload refused"), "${TOKEN}")
	b.WriteFile("config.yaml", "rules: []")
	mustReload(b)
	shown := applied.Stdout + b.MustCLI("rules", "--json") + b.MustCLI("history", "--json") + b.MustCLI("explain", "u", "--json") + b.Log()
	if strings.Contains(shown, secretMark) {
		t.Errorf("a secret is shown in:\n%s", shown)
	}
}
