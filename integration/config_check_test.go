package integration

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestCheckNamesTheMistake(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"passwd":     passwordFile("admin"),
		"bad.passwd": passwordFile("admin") + "bob:$7$101$cut\n",
		"bad.acl":    "user a\n\ntopic read a/#/b\n",
		"junk.pem":   "junk",
	}
	for name, c := range map[string]struct {
		config string
		want   []string
	}{
		"section":       {"log_level: info\nlistener: []", []string{"config.yaml:2", `"listener"`, `did you mean "listeners"`}},
		"key":           {"storage:\n  dir: d\n  snyc: true", []string{"config.yaml:3", `storage: unknown key "snyc"; did you mean "sync"?`}},
		"repeated key":  {"http: off\nhttp: off", []string{"config.yaml:2", `"http"`}},
		"size":          {"limits:\n  max_packet_size: lots", []string{"config.yaml:2", "max_packet_size", `"lots"`}},
		"negative":      {"limits:\n  max_connections: -1", []string{"config.yaml:2", "max_connections"}},
		"tab":           {"storage:\n\tdir: d", []string{"config.yaml:2", "spaces"}},
		"scheme":        {"listeners:\n  - url: mqqt://127.0.0.1:0", []string{"config.yaml:2", "scheme"}},
		"no cert":       {"listeners:\n  - url: mqtts://127.0.0.1:0", []string{"config.yaml:2", "cert"}},
		"bad cert":      {"listeners: [{url: 'wss://127.0.0.1:0', cert: junk.pem, key: junk.pem}]", []string{"junk.pem", "PEM"}},
		"kind of rule":  {"rules:\n  - forwrd: {from: a, to: b}", []string{"config.yaml:2", `did you mean "forward"`}},
		"field of rule": {"rules:\n  - forward: {form: a, to: b}", []string{"config.yaml:2", `did you mean "from"`}},
		"loop":          {"rules:\n  - forward: {from: a, to: b}\n  - forward: {from: b, to: a}", []string{"config.yaml:3", "loop"}},
		"empty auth":    {"auth:", []string{"config.yaml", "password_file"}},
		"missing file":  {"auth: {password_file: absent}", []string{"password file", "absent"}},
		"bad hash":      {"auth: {password_file: bad.passwd}", []string{"bad.passwd", "line 2"}},
		"bad ACL":       {"auth: {password_file: passwd, acl_file: bad.acl}", []string{"bad.acl", "line 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			wantExit(t, h.Prepare(t, h.Options{Config: c.config, Files: files}).CLI("check"), 1, c.want...)
		})
	}
}

func TestServeRefusesAMistakeInTheConfig(t *testing.T) {
	t.Parallel()
	wantStartRefused(t, h.Prepare(t, h.Options{Config: "storage:\n  snyc: true"}), "config.yaml:2", `did you mean "sync"`)
	wantStartRefused(t, h.Prepare(t, h.Options{Flags: []string{"--config", "absent.yaml"}}), "absent.yaml")
}

func TestCheckAcceptsTheSampleConfigAndMakesNoStore(t *testing.T) {
	t.Parallel()
	sample, err := os.ReadFile("../config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	b := h.Prepare(t, h.Options{Config: string(sample)})
	wantExit(t, b.CLI("check"), 0, "valid")
	if _, err := os.Stat(b.Path("data")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("check made the data folder (%v)", err)
	}
}

// The guard is tried through check, so that a fault in it opens no port to the network.
func TestExposedAddressNeedsAnAuthSection(t *testing.T) {
	t.Parallel()
	open, closed := h.Prepare(t, h.Options{Config: "log_level: info"}), h.Prepare(t, withAuth("", ""))
	for _, flag := range []string{"--listen=0.0.0.0:1883", "--listen=:1883", "--listen=ws://[::]:8080", "--http=0.0.0.0:8183"} {
		wantExit(t, open.CLI("check", flag), 1, "loopback", "auth:", "password_file")
		wantExit(t, closed.CLI("check", flag), 0)
	}
	wantExit(t, open.CLI("check", "--listen=localhost:1883", "--listen=[::1]:1883", "--listen=127.0.0.2:1883"), 0)

	open.WriteFile("config.yaml", "listeners:\n  - url: mqtt://127.0.0.1:1883\n  - url: mqtt://0.0.0.0:1884")
	wantExit(t, open.CLI("check"), 1, "0.0.0.0:1884", "loopback")
	wantExit(t, open.CLI("check", "--listen=127.0.0.1:1883"), 0, "listeners: 1")
}

func TestConfigPathsAreRelativeToTheFile(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Flags: []string{"--config", "etc/vtmq.yaml"}, Files: map[string]string{
		"etc/vtmq.yaml": "storage: {dir: store}\nauth: {password_file: passwd}",
		"etc/passwd":    passwordFile("alice"),
		"passwd":        passwordFile("bob"),
	}})
	wantConnack(t, b, asUser("alice", ""), 0)
	wantConnack(t, b, asUser("bob", ""), rcBadLogin)
	wantPrivate(t, b.Path("etc/store"))
}

func TestFilesSavedOnWindowsReadTheSame(t *testing.T) {
	t.Parallel()
	asUTF16 := func(text string) string {
		var encoded []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			encoded = append(encoded, byte(unit), byte(unit>>8))
		}
		return string(encoded)
	}
	for name, encode := range map[string]func(string) string{"UTF-8": strings.Clone, "UTF-16": asUTF16} {
		t.Run(name, func(t *testing.T) {
			save := func(text string) string { return encode("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")) }
			options := withAuth("user alice\ntopic küche/#\ntopic deny küche/safe\n", "rules:\n  - forward:\n      from: küche/t\n      to: kitchen/t\n")
			options.Config = save(options.Config)
			for name, text := range options.Files {
				options.Files[name] = save(text)
			}
			b := h.Start(t, options)
			admin, alice := b.Connect(asUser("admin", "")).Subscribe(1, "kitchen/#"), b.Connect(asUser("alice", ""))
			wantPuback(t, alice, "küche/safe", rcNotAuthorized)
			alice.Pub("küche/t", "1")
			admin.Want("kitchen/t 1")
		})
	}
}
