package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/access"
)

func runPasswd(input string, args ...string) (string, error) {
	var out strings.Builder
	cmd := newPasswdCommand()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(input))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.Execute()
	return out.String(), err
}

func TestPasswdMakesALoginThatWorks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "passwd")
	for _, input := range []string{" two words \r\nsecond line\n", " two words "} {
		if _, err := runPasswd(input, path, "Zoë Smith"); err != nil {
			t.Fatal(err)
		}
		policy, err := access.Load(&access.Settings{PasswordFile: path})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := policy.Login(t.Context(), access.Credentials{User: "Zoë Smith", Password: []byte(" two words ")}); err != nil {
			t.Errorf("after reading %q: %v", input, err)
		}
	}
}

func TestPasswdEdits(t *testing.T) {
	newHash := regexp.MustCompile(`\$argon2id\$v=19\$m=19456,t=2,p=1\$[A-Za-z0-9+/]{22}\$[A-Za-z0-9+/]{43}`)
	const users = "# bob: left\nann:a\n\nbob:b\nbobby:c\n"
	tests := []struct {
		name, before, input string
		args                []string
		after, says         string // no after: the command fails and the file stays as it was
	}{
		{"add", "ann:a", "secret\n", []string{"bob"}, "ann:a\nbob:NEW\n", "Added bob"},
		{"change", users, "secret\n", []string{"bob"}, "# bob: left\nann:a\n\nbob:NEW\nbobby:c\n", "Changed"},
		{"Windows", "\uFEFFbob:a\r\nann:a\r\n bob :b", "secret\n", []string{"bob"}, "bob:NEW\r\nann:a\r\n", "Changed"},
		{"delete", users, "", []string{"--delete", "bob"}, "# bob: left\nann:a\n\nbobby:c\n", "Removed bob"},
		{"delete a stranger", users, "", []string{"--delete", "eve"}, "", `no user "eve"`},
		{"empty password", users, "\n", []string{"bob"}, "", "password is empty"},
		{"no input", users, "", []string{"bob"}, "", "password is empty"},
		{"long password", users, strings.Repeat("x", 70_000), []string{"bob"}, "", "longer than 65535"},
		{"password as an argument", users, "secret\n", []string{"bob", "secret"}, "", "standard input"},
		{"empty name", users, "secret\n", []string{""}, "", "1 to 65535 bytes"},
		{"colon", users, "secret\n", []string{"a:b"}, "", "colon"},
		{"line break", users, "secret\n", []string{"a\nb"}, "", "control character"},
		{"name like a comment", users, "secret\n", []string{"#a"}, "", "cannot start with #"},
		{"name that would be trimmed", users, "secret\n", []string{"bob "}, "", "end with a space"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "passwd")
			if err := os.WriteFile(path, []byte(tt.before), 0o600); err != nil {
				t.Fatal(err)
			}
			out, err := runPasswd(tt.input, append([]string{path}, tt.args...)...)
			want, succeeds := tt.after, tt.after != ""
			if !succeeds {
				want = tt.before
			}
			if (err == nil) != succeeds || strings.Contains(out, "SIGHUP") != succeeds ||
				!strings.Contains(out, tt.says) || strings.Contains(out, "secret\n") {
				t.Errorf("got %v and %q, want %q", err, out, tt.says)
			}
			text, err := os.ReadFile(path)
			if got := newHash.ReplaceAllString(string(text), "NEW"); err != nil || got != want {
				t.Errorf("the file holds %q (%v), want %q", got, err, want)
			}
		})
	}
}
