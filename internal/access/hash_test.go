package access

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/integration/harness"
)

// Hashes of "secret", made by libargon2 and by OpenSSL's PBKDF2.
const (
	mosquittoArgon2 = "$argon2id$v=19$m=47104,t=1,p=1$AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+Pw$jN8KVtBuy9rOg+xx4HEO7K//Ei2hf4aegEDgCD4okj4rugUys2dVUsAyHcBFDFrGlWl198NIEs4dtHiTXPgqvA"
	smallArgon2     = "$argon2id$v=19$m=64,t=3,p=4$c2l4dGVlbiBieXRlIHNsdA$LTFd3uamVtF7b3DODVvFq/evR/7ZpoqVWjBm8mu3J4U"
	longSaltPBKDF2  = "$7$1000$AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+Pw==$j5aX3DstWRgO5cjjfvKvsf7Z/KK812T4wGDMih+DCHQg8P7++fmj4sZcMp1smkEafZL0QZ29tE5ezahL/nyffw=="
)

func pbkdf2Hash(password string, iterations int) string {
	salt := []byte("any size")
	key, err := pbkdf2.Key(sha512.New, password, salt, iterations, sha512.Size)
	if err != nil {
		panic(err)
	}
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("$7$%d$%s$%s", iterations, encode(salt), encode(key))
}

func TestHashesOfOtherPrograms(t *testing.T) {
	tests := []struct {
		name, encoded string
		slow          bool
	}{
		{"argon2id with Mosquitto 2.1's sizes", mosquittoArgon2, true},
		{"argon2id with four lanes", smallArgon2, true},
		{"argon2id with its costs in another order", strings.Replace(smallArgon2, "t=3,p=4", "p=4,t=3", 1), true},
		{"PBKDF2 with Mosquitto 2.1's sizes", longSaltPBKDF2, false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			h, err := parseHash(tt.encoded)
			if err != nil {
				t.Fatal(err)
			}
			right, wrong := h.matches([]byte("secret")), h.matches([]byte("Secret"))
			if !right || wrong || h.slow != tt.slow {
				t.Errorf("right password: %v, wrong password: %v, slow: %v", right, wrong, h.slow)
			}
		})
	}
}

func TestFilesOfMosquittoPasswd(t *testing.T) {
	program := harness.Program(t, "mosquitto_passwd")
	tests := map[string][]string{
		"$6$":      {"-H", "sha512"},
		"$7$":      {"-H", "sha512-pbkdf2"},
		"$7$1$":    {"-H", "sha512-pbkdf2", "-I", "1"},
		"$7$5000$": {"-H", "sha512-pbkdf2", "-I", "5000"},
	}
	for prefix, flags := range tests {
		t.Run(prefix, func(t *testing.T) {
			const user, password = "Zoë Smith", "pässword: $ecret"
			path := writeFile(t, "")
			if out, err := exec.Command(program, slices.Concat(flags, []string{"-b", path, user, password})...).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			p := mustLoad(t, &Settings{PasswordFile: path})
			if got := p.users.byName[user].hash.encoded; !strings.HasPrefix(got, prefix) {
				t.Fatalf("mosquitto_passwd wrote %s", got)
			}
			if got := describe(p.Login(t.Context(), as(user, password+"!"))); got != "bad login" {
				t.Errorf("wrong password: %s", got)
			}
			if got := describe(p.Login(t.Context(), as(user, password))); got != user {
				t.Errorf("right password: %s", got)
			}
		})
	}
}

func TestBadPasswordFiles(t *testing.T) {
	argon := func(from, to string) string { return "bob:" + strings.Replace(smallArgon2, from, to, 1) }
	tests := []struct{ name, line, want string }{
		{"plain text", "bob:hunter2", "not hashed"},
		{"no password", "bob:", "not hashed"},
		{"bcrypt", "bob:$2b$10$hunter2", "is not $6$, $7$ or $argon2id$"},
		{"argon2i", argon("argon2id", "argon2i"), "is not $6$"},
		{"crypt(3)", "bob:$6$hunter2x$" + strings.Repeat("A", 86), "crypt(3)"},
		{"cut short", "bob:" + longSaltPBKDF2[:120], "damaged"},
		{"nothing after the scheme", "bob:$7$", "damaged"},
		{"no iterations", "bob:" + strings.Replace(longSaltPBKDF2, "1000", "0", 1), "from 1 to 10000000"},
		{"too many iterations", "bob:" + strings.Replace(longSaltPBKDF2, "1000", "10000001", 1), "from 1 to 10000000"},
		{"old argon2", argon("v=19", "v=16"), "version 19"},
		{"too much memory", argon("m=64", "m=2097153"), "m must be"},
		{"too little memory", argon("m=64", "m=31"), "m must be"},
		{"no passes", argon("t=3", "t=0"), "t must be"},
		{"too many passes", argon("t=3", "t=101"), "t must be"},
		{"too many lanes", argon("p=4", "p=256"), "p must be"},
		{"a further parameter", argon("p=4", "p=4,keyid=hunter2"), "must hold m, t and p"},
		{"no key", "bob:$argon2id$v=19$m=64,t=3,p=4$c2FsdHNhbHQ$", "damaged"},
		{"no user", ":" + smallArgon2, "user name is empty"},
		{"no colon", "hunter2", "no colon"},
		{"a user twice", "ann:" + smallArgon2, "earlier line"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := writeFile(t, "# users\nann:"+smallArgon2+"\n"+tt.line)
			_, err := Load(&Settings{PasswordFile: path})
			if err == nil {
				t.Fatal("the file loaded")
			}
			cause, named := strings.CutPrefix(err.Error(), "password file "+path+": line 3: ")
			if !named || !strings.Contains(cause, tt.want) {
				t.Errorf("got %q, want the file, line 3 and %q", err, tt.want)
			}
			for _, secret := range strings.Split(strings.TrimPrefix(tt.line, "bob:"), "$") {
				if len(secret) > 6 && !strings.HasPrefix(secret, "argon2") && strings.Contains(cause, secret) {
					t.Errorf("%q shows %q", err, secret)
				}
			}
		})
	}
}

func FuzzPasswordFile(f *testing.F) {
	f.Add("a:" + smallArgon2 + "\r\n# b\nc : " + longSaltPBKDF2 + ":note")
	f.Add("a:$6$c2FsdA==$" + base64.StdEncoding.EncodeToString(make([]byte, sha512.Size)))
	f.Fuzz(func(t *testing.T, text string) {
		u, err := parseUsers(text)
		if err != nil {
			return
		}
		for name, a := range u.byName {
			affordable := !a.hash.slow || strings.Contains(a.hash.encoded, "$m=64,")
			if name == "" || affordable && a.hash.matches([]byte("not the password")) {
				t.Errorf("user %q lets a stranger in", name)
			}
		}
	})
}
