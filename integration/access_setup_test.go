package integration

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// MQTT 5 reason codes.
const (
	rcBadLogin      = 0x86
	rcNotAuthorized = 0x87
	rcFilterInvalid = 0x8F
	rcTopicInvalid  = 0x90
	rcTooLarge      = 0x95
	rcQuotaExceeded = 0x97
)

const (
	authSection = "auth:\n  password_file: passwd\n  acl_file: acl\n  operators: [admin]\n"

	// baseACL lets admin use every topic, and every client Drain. It is appended to a test's own
	// lines, so that those can begin with the ones for anonymous clients.
	baseACL = "\nuser admin\ntopic #\npattern readwrite $marker/#\n"

	// secretMark is in every password, so that a leak can be searched for.
	secretMark = "s3cr3t"
)

func passwordOf(user string) string { return secretMark + "-of-" + user }

// passwordLine uses the $6$ hash, which costs no time.
func passwordLine(user, password string) string {
	const salt = "twelve bytes"
	sum := sha512.Sum512([]byte(password + salt))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%s:$6$%s$%s\n", user, encode([]byte(salt)), encode(sum[:]))
}

func passwordFile(users ...string) string {
	var file strings.Builder
	for _, user := range users {
		file.WriteString(passwordLine(user, passwordOf(user)))
	}
	return file.String()
}

// withAuth describes a broker with the operator admin and the users alice and bob. The config
// follows authSection, so indented lines at its start add to that.
func withAuth(acl, config string) h.Options {
	return h.Options{
		Config: authSection + config,
		Files:  map[string]string{"passwd": passwordFile("admin", "alice", "bob"), "acl": acl + baseACL},
	}
}

func asUser(user, clientID string) h.Login {
	return h.Login{ID: clientID, User: user, Password: passwordOf(user)}
}

func resumeAsUser(user, clientID string) h.Login {
	login := asUser(user, clientID)
	login.Resume = true
	return login
}

// hangUp sends SIGHUP and waits for a new log line with the outcome, which it returns.
func hangUp(b *h.Broker, outcome string) string {
	before := len(b.LogLines(outcome))
	b.Signal(syscall.SIGHUP)
	return b.WaitLogCount(before+1, outcome)
}

func mustReload(b *h.Broker) { hangUp(b, "msg=reloaded") }

func reloadACL(b *h.Broker, acl string) {
	b.WriteFile("acl", acl+baseACL)
	mustReload(b)
}

func wantReason(t *testing.T, what string, got h.Packet, code byte) {
	t.Helper()
	if got.Code != code {
		t.Errorf("%s: got %v, want the code %#x", what, got, code)
	}
}

func wantConnack(t *testing.T, b *h.Broker, login h.Login, code byte) {
	t.Helper()
	c := b.Dial()
	defer c.Drop()
	what := fmt.Sprintf("connect as %q with the ID %q and the password %q", login.User, login.ID, login.Password)
	wantReason(t, what, c.Connect(login), code)
}

func wantPuback(t *testing.T, c *h.Client, topic string, code byte) {
	t.Helper()
	wantReason(t, "publish on "+topic, c.Publish(h.Message{Topic: topic, Payload: "refused", QoS: 1}), code)
}

func wantSuback(t *testing.T, c *h.Client, filter string, code byte) {
	t.Helper()
	wantReason(t, "subscribe to "+filter, c.TrySubscribe(1, nil, filter), code)
}

func wantCommandRefused(t *testing.T, c *h.Client, command, request, cause string) {
	t.Helper()
	if reply := c.Control(command, request); reply.OK || reply.Ack.Code < 0x80 || !strings.Contains(reply.Error, cause) {
		t.Errorf("%s %.80s: got ok=%t %q with %v, want a refusal with %q", command, request, reply.OK, reply.Error, reply.Ack, cause)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// wantExit looks for the parts in the output of a success, or in the errors of a failure.
func wantExit(t *testing.T, got h.Result, code int, parts ...string) {
	t.Helper()
	switch {
	case got.Code != code:
		t.Errorf("want exit %d, got %s", code, got)
	case code == 0:
		wantParts(t, got.Stdout, parts...)
	default:
		wantParts(t, got.Stderr, parts...)
	}
}

func wantStartRefused(t *testing.T, b *h.Broker, parts ...string) {
	t.Helper()
	if b.TryStart() {
		t.Fatal("the broker started")
	}
	wantExit(t, h.Result{Stderr: b.Log(), Code: b.Wait()}, 1, parts...)
}
