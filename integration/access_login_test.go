package integration

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestLoginWithAFileFromMosquittoPasswd(t *testing.T) {
	t.Parallel()
	tool, err := exec.LookPath("mosquitto_passwd")
	if err != nil {
		t.Skip("mosquitto_passwd is not on PATH; Debian has it in mosquitto")
	}
	b := h.Prepare(t, h.Options{Config: "auth: {password_file: passwd}", Files: map[string]string{"passwd": ""}})
	users := map[string][]string{
		"default":      nil,
		"sha512":       {"-H", "sha512"},
		"iterated":     {"-H", "sha512-pbkdf2", "-I", "5000"},
		"Zoë Ångström": nil,
	}
	for user, flags := range users {
		wantExit(t, h.Run(t, h.Command{Program: tool, Dir: b.Dir, Args: append(flags, "-b", "passwd", user, passwordOf(user))}), 0)
	}
	b.Start()
	for user := range users {
		wantConnack(t, b, asUser(user, ""), 0)
		wantConnack(t, b, h.Login{User: user, Password: passwordOf(user) + "x"}, rcBadLogin)
		wantConnack(t, b, h.Login{User: user}, rcBadLogin)
	}
}

func TestLoginRefusalsInEachVersion(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", ""))
	for _, v := range h.Versions {
		badLogin, notAuthorized := byte(4), byte(5)
		if v == h.V5 {
			badLogin, notAuthorized = rcBadLogin, rcNotAuthorized
		}
		wantConnack(t, b, h.Login{Version: v, ID: "c", User: "alice", Password: passwordOf("alice")}, 0)
		wantConnack(t, b, h.Login{Version: v, ID: "c", User: "alice", Password: passwordOf("bob")}, badLogin)
		wantConnack(t, b, h.Login{Version: v, ID: "c", User: "nobody", Password: passwordOf("alice")}, badLogin)
		wantConnack(t, b, h.Login{Version: v, ID: "c"}, notAuthorized)
	}
}

func TestAnonymousClientsGetOnlyTheLinesBeforeTheFirstUser(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("topic read public/#\nuser alice\ntopic alice/#", "  allow_anonymous: true\n"))
	guest := b.Connect(h.Login{}).Subscribe(1, "#")
	admin := b.Connect(asUser("admin", ""))
	admin.Pub("alice/x", "1")
	admin.Pub("public/x", "2")
	guest.Want("public/x 2")

	wantPuback(t, guest, "public/x", rcNotAuthorized)
	wantCommandRefused(t, guest, "forward", `{"from":"a","to":"b"}`, "operator")
	wantSuback(t, b.Connect(asUser("alice", "")), "public/#", rcNotAuthorized)
	wantConnack(t, b, h.Login{User: "alice", Password: "wrong"}, rcBadLogin)
}

func TestUserNameThatNothingVerifiesIsAnonymous(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{
		Config: "auth: {acl_file: acl, allow_anonymous: true}",
		Files:  map[string]string{"acl": baseACL},
	})
	impostor := b.Connect(asUser("admin", ""))
	wantPuback(t, impostor, "t", rcNotAuthorized)
	wantCommandRefused(t, impostor, "forward", `{"from":"a","to":"b"}`, "operator")
}

func TestPasswdAddsChangesAndRemovesAUser(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, h.Options{Config: "auth: {password_file: passwd}"})
	passwd := func(stdin string, args ...string) h.Result {
		return h.Run(t, h.Command{Dir: b.Dir, Stdin: stdin, Args: append([]string{"passwd", "passwd"}, args...)})
	}
	wantExit(t, passwd("first\r\n", "alice"), 0, "Added alice")
	wantExit(t, passwd("two words", "bob"), 0, "Added bob")
	wantExit(t, passwd("", "carol", "password-as-argument"), 1, "standard input")
	wantExit(t, passwd("\n", "carol"), 1, "empty")
	wantExit(t, passwd("", "--delete", "carol"), 1, "carol")

	file, err := os.ReadFile(b.Path("passwd"))
	if err != nil {
		t.Fatal(err)
	}
	wantParts(t, string(file), "alice:$argon2id$", "bob:$argon2id$")
	wantPrivate(t, b.Path("passwd"))
	b.Start()
	wantConnack(t, b, h.Login{User: "alice", Password: "first"}, 0)
	wantConnack(t, b, h.Login{User: "bob", Password: "two words"}, 0)

	wantExit(t, passwd("second\n", "alice"), 0, "Changed")
	wantExit(t, passwd("", "--delete", "bob"), 0, "Removed bob")
	mustReload(b)
	wantConnack(t, b, h.Login{User: "alice", Password: "second"}, 0)
	wantConnack(t, b, h.Login{User: "alice", Password: "first"}, rcBadLogin)
	wantConnack(t, b, h.Login{User: "bob", Password: "two words"}, rcBadLogin)
}

func TestCLILogsIn(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", ""))
	password := func(user string) []string { return []string{"VTMQ_PASSWORD=" + passwordOf(user)} }
	inURL := fmt.Sprintf("mqtt://admin:%s@%s", passwordOf("admin"), b.Address("mqtt"))

	wantExit(t, b.CLIWith(password("admin"), "forward", "old/#", "new/#", "--username", "admin"), 0, "r1")
	wantExit(t, b.CLIWith(append(password("admin"), "VTMQ_USERNAME=admin"), "rules"), 0, "old/#")
	wantExit(t, b.CLI("rules", "--server", inURL), 0, "old/#")

	wantExit(t, b.CLI("rules"), 1, "anonymous")
	wantExit(t, b.CLI("rules", "--username", "admin"), 1, "VTMQ_PASSWORD")
	wantExit(t, b.CLIWith(password("bob"), "rules", "--username", "admin"), 1, "wrong user name or password")
	wantExit(t, b.CLIWith(password("bob"), "kick", "c", "--username", "bob"), 1, "only an operator")
}

func TestClientsAreServedDuringAFloodOfWrongLogins(t *testing.T) {
	t.Parallel()
	const flood = 200
	options := withAuth("", "")
	zeros := func(n int) string { return base64.StdEncoding.EncodeToString(make([]byte, n)) }
	options.Files["passwd"] += fmt.Sprintf("costly:$7$200000$%s$%s\n", zeros(12), zeros(64))
	b := h.Start(t, options)
	sub := b.Connect(asUser("admin", "")).Subscribe(1, "t")
	pub := b.Connect(asUser("admin", ""))

	for i := range flood {
		b.Dial().Send(h.Login{User: "costly", Password: fmt.Sprint("guess", i)}.Encode())
	}
	b.WaitLog("connection refused", "user=costly")
	for i := range 10 {
		pub.Pub("t", fmt.Sprint(i))
		if got := sub.Receive(); got.Payload != fmt.Sprint(i) {
			t.Fatalf("got %v, want message %d", got, i)
		}
	}
	wantConnack(t, b, asUser("alice", ""), 0)
	if len(b.LogLines("connection refused")) == flood {
		t.Error("the clients were served only once the flood was over")
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	t.Parallel()
	options := withAuth("", "log_level: debug\n")
	options.HTTP = true
	b := h.Start(t, options)
	_, hash, _ := strings.Cut(strings.TrimSpace(passwordFile("admin")), "admin:")
	inURL := func(scheme, password string) string {
		return fmt.Sprintf("%s://admin:%s@%s", scheme, password, b.Address("mqtt"))
	}
	shown := []string{
		b.Dial().Connect(h.Login{User: "admin", Password: secretMark}).String(),
		b.CLI("rules", "--json", "--server", inURL("mqtt", passwordOf("admin"))).String(),
		b.CLI("rules", "--server", inURL("mqtt", secretMark)).String(),
		b.CLI("rules", "--server", inURL("mqqt", secretMark)).String(),
		b.CLI("rules", "--server", inURL("mqtt", secretMark+"%zz")).String(),
		b.CLI("rules", "--server", inURL("mqtt", secretMark+"/#?")).String(),
		b.CLIWith([]string{"VTMQ_PASSWORD=" + secretMark, "VTMQ_SERVER=" + inURL("mqtt", secretMark)}, "rules", "--help").String(),
		b.CLI("check", "--listen", inURL("mqtt", secretMark)).String(),
		b.CLI("check", "passwd").String(),
		b.CLIWith([]string{"VTMQ_PASSWORD=" + passwordOf("admin")}, "backup", "-", "--username", "admin").String(),
		apiCall{command: "rules", user: "admin", password: secretMark}.send(t, b).body,
		httpGet(t, b, "/metrics").body,
	}
	for _, files := range []map[string]string{
		{"passwd": "admin:" + secretMark + "\n"},
		{"passwd": "admin:" + hash + "!\n"},
		{"passwd": passwordFile("admin"), "acl": passwordFile("admin")},
	} {
		for name, text := range files {
			b.WriteFile(name, text)
		}
		hangUp(b, "reload refused")
		shown = append(shown, b.CLI("check").String())
	}
	for _, text := range append(shown, b.Log()) {
		if strings.Contains(text, secretMark) || strings.Contains(text, hash[len(hash)-40:]) {
			t.Errorf("a password or hash is shown in:\n%s", text)
		}
	}
}
