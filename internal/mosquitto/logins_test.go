package mosquitto_test

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

const salt = "twelve bytes"

var encode = base64.StdEncoding.EncodeToString

func hash6(password string) string {
	key := sha512.Sum512([]byte(password + salt))
	return "$6$" + encode([]byte(salt)) + "$" + encode(key[:])
}

func hash7(password string) string {
	key, _ := pbkdf2.Key(sha512.New, password, []byte(salt), 101, sha512.Size)
	return "$7$101$" + encode([]byte(salt)) + "$" + encode(key)
}

// The logins that are wanted of a given version are those that 1.6.15 and 2.0.11 accept.
func TestTheCopyOfAPasswordFileHasTheLoginsThatWorkInMosquitto(t *testing.T) {
	t.Parallel()
	old, recent := "ann:"+hash6("first")+"\nann:"+hash6("second"), "ann:"+hash7("first")+"\nann:"+hash7("second")
	var crowd strings.Builder
	for i := range 200 {
		fmt.Fprintf(&crowd, "\nuser%d:%s", i, hash6("x"))
	}
	for _, test := range []struct {
		name    string
		version conf.Version
		text    string
		want    string // the password that ann has
		note    string
	}{
		{"repeated, in 1.6", conf.V16, old, "first", "p:2: "},
		{"repeated, in 2.0", conf.V20, old, "second", "p:1: "},
		{"repeated, in either", "", old, "", "depends on its version"},
		{"repeated, with hashes of 2.0", "", recent, "second", "also on line 2"},
		{"repeated, in a large file", conf.V20, recent + crowd.String(), "", "the size of the file"},
		{"repeated word for word", "", "ann:" + hash6("first") + "\nann:" + hash6("first"), "first", "p:2: "},
		{"a bad line after a good one", "", "ann:" + hash7("first") + "\nann:second", "first", "p:2: "},
		{"a bad line before a good one", conf.V16, "ann:$6$first\nann:" + hash6("second"), "second", "p:1: "},
		{"a hash of 2.0 in 1.6", conf.V16, "ann:" + hash7("first"), "", "cannot read its kind of hash"},
		{"empty fields", "", "second\n:: ann ::" + hash6("first") + "$more:more\r\n", "first", "p:1: "},
	} {
		o := prepare(t, "listener 1883\npassword_file p", files{"p": test.text})
		o.Version = test.version
		report, made := mustImport(t, o)
		policy, err := access.Load(made.Auth)
		st.Must(t, err)
		var works string
		for _, password := range []string{"first", "second"} {
			if _, err := policy.Login(t.Context(), access.Credentials{User: "ann", Password: []byte(password), Source: netip.IPv6Loopback()}); err == nil {
				works += password
			}
		}
		st.Equal(t, test.name, works, test.want)
		wantNote(t, report, test.note)
		if notes := fmt.Sprint(report.Notes); strings.Contains(notes, "second") || strings.Contains(notes, encode([]byte(salt))) {
			t.Errorf("%s: the notes have a secret: %s", test.name, notes)
		}
	}
}

func TestTheCopyOfAnACLGrantsNoMoreThanMosquitto(t *testing.T) {
	t.Parallel()
	report, made := mustImport(t, prepare(t, open+"acl_file a", files{"a": "topic read\tsecret\ntopic read a b\npattern deny x\nuser ann\ntopic secret"}))
	policy, err := access.Load(made.Auth)
	st.Must(t, err)
	st.Equal(t, "the right that a tab would give", policy.ACL().MayRead(virtualtopic.Client{ID: "c"}, "secret"), false)
	st.Equal(t, "the right to a topic with a space", policy.ACL().MayRead(virtualtopic.Client{ID: "c"}, "a b"), true)
	for _, note := range []string{"a:1: The copy leaves this line out", "a:3: In Mosquitto, a topic line", "believes any user name"} {
		wantNote(t, report, note)
	}
}
