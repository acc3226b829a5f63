package access

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, s *Settings) *Policy {
	t.Helper()
	p, err := Load(s)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func as(user, password string) Credentials {
	return Credentials{User: user, Password: []byte(password)}
}

// describe words the result of a login for a table.
func describe(login Login, err error) string {
	if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		return map[message.Code]string{
			message.BadLogin: "bad login", message.NotAuthorized: "not authorized", message.ServerUnavailable: "busy",
		}[refusal.Code]
	}
	switch {
	case err != nil:
		return err.Error()
	case login.Operator:
		return "operator " + login.User
	case login.User == "":
		return "anonymous"
	}
	return login.User
}

func TestLogin(t *testing.T) {
	file := writeFile(t, fmt.Sprintf("ann:%s\n# a comment\n bob : %s:a note\nblank:%s\n",
		smallArgon2, pbkdf2Hash("builder", 101), pbkdf2Hash("", 101)))
	operators := []string{"ann", "gateway"}
	strict := &Settings{PasswordFile: file, Operators: operators}
	lenient := &Settings{PasswordFile: file, Operators: operators, AllowAnonymous: true}
	unverified := &Settings{Operators: operators, AllowAnonymous: true}
	tests := []struct {
		name        string
		settings    *Settings
		credentials Credentials
		want        string
	}{
		{"open, any claim", nil, as("eve", ""), "operator eve"},
		{"open, no name", nil, as("", ""), "operator "},
		{"operator", strict, as("ann", "secret"), "operator ann"},
		{"user", strict, as("bob", "builder"), "bob"},
		{"another's password", strict, as("bob", "secret"), "bad login"},
		{"no password, even if that was hashed", strict, as("blank", ""), "bad login"},
		{"unknown user", strict, as("eve", "secret"), "bad login"},
		{"anonymous refused", strict, as("", "secret"), "not authorized"},
		{"anonymous allowed", lenient, as("", ""), "anonymous"},
		{"a wrong login is not anonymous", lenient, as("ann", "guess"), "bad login"},
		{"unverified claim", unverified, as("ann", "secret"), "anonymous"},
		{"unverified claim refused", &Settings{}, as("ann", "secret"), "not authorized"},
		{"empty file", &Settings{PasswordFile: writeFile(t, ""), AllowAnonymous: true}, as("ann", "secret"), "bad login"},
		{"certificate", strict, Credentials{User: "gateway", Certified: true}, "operator gateway"},
		{"certificate with no file", unverified, Credentials{User: "pump", Certified: true}, "pump"},
		{"certificate with no name", strict, Credentials{Certified: true}, "not authorized"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			p := mustLoad(t, tt.settings)
			if got := describe(p.Login(t.Context(), tt.credentials)); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
			if p.Open() != (tt.settings == nil) || p.ACL() != nil {
				t.Errorf("Open is %v and ACL is %v", p.Open(), p.ACL())
			}
		})
	}
}

func TestRenew(t *testing.T) {
	with := func(encoded string, operators ...string) *Settings {
		return &Settings{PasswordFile: writeFile(t, "ann:"+encoded), Operators: operators}
	}
	ann, before := as("ann", "secret"), with(smallArgon2, "ann")
	anonymous, nobody := &Settings{AllowAnonymous: true}, &Settings{PasswordFile: writeFile(t, "")}
	tests := []struct {
		name          string
		before, after *Settings
		credentials   Credentials
		want          string
	}{
		{"unchanged", before, before, ann, "operator ann"},
		{"demoted", before, with(smallArgon2), ann, "ann"},
		{"new salt", before, with(longSaltPBKDF2, "ann"), ann, "operator ann"},
		{"new password", before, with(pbkdf2Hash("other", 1)), ann, "bad login"},
		{"removed", before, nobody, ann, "bad login"},
		{"opened", before, nil, ann, "operator ann"},
		{"closed, right password", nil, with(smallArgon2), ann, "ann"},
		{"closed, wrong password", nil, before, as("ann", "guess"), "bad login"},
		{"closed, name no longer counts", nil, anonymous, ann, "not authorized"},
		{"still anonymous", anonymous, anonymous, ann, "anonymous"},
		{"anonymous cannot become a user", anonymous, before, ann, "not authorized"},
		{"anonymous no longer allowed", anonymous, before, as("", ""), "not authorized"},
		{"certificate", before, nobody, Credentials{User: "ann", Certified: true}, "ann"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c := tt.credentials
			c.Password = []byte(string(c.Password))
			login, err := mustLoad(t, tt.before).Login(t.Context(), c)
			if err != nil {
				t.Fatal(err)
			}
			clear(c.Password)
			if got := describe(mustLoad(t, tt.after).Renew(t.Context(), login)); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
	if got := describe(mustLoad(t, before).Renew(context.Background(), Login{User: "ann"})); got != "bad login" {
		t.Errorf("a login with no proof: got %q", got)
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		}
	}
	encodings := map[string]func(string) string{
		"UTF-8":     strings.Clone,
		"UTF-8 BOM": func(text string) string { return "\uFEFF" + text },
		"UTF-16LE":  utf16(unicode.LittleEndian),
		"UTF-16BE":  utf16(unicode.BigEndian),
	}
	for name, encode := range encodings {
		t.Run(name, func(t *testing.T) {
			p := mustLoad(t, &Settings{
				PasswordFile: writeFile(t, encode("zoë:"+smallArgon2+" \r\n \r\n\r\nann:"+smallArgon2)),
				ACLFile:      writeFile(t, encode("user zoë \r\n\r\ntopic read a/#\t\r\ntopic deny a/é")),
			})
			for _, user := range []string{"zoë", "ann"} {
				if got := describe(p.Login(t.Context(), as(user, "secret"))); got != user {
					t.Errorf("%s: %s", user, got)
				}
			}
			zoe := virtualtopic.Client{ID: "c", User: "zoë"}
			if !p.ACL().MayRead(zoe, "a/b") || !p.ACL().Denied(zoe, "a/é") {
				t.Error("the ACL was misread")
			}
		})
	}
}

func TestBadSettings(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	tests := map[string]Settings{
		"password file: open " + missing: {PasswordFile: missing},
		"ACL file: open " + missing:      {ACLFile: missing},
		"save it as UTF-8":               {PasswordFile: writeFile(t, "a\x00:\x00")},
		"cannot be empty":                {Operators: []string{""}},
	}
	for want, settings := range tests {
		if _, err := Load(&settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
