package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestNoClientNoticesAMoveFromMosquitto(t *testing.T) {
	t.Parallel()
	cloudPort, inside, outside := steadyPort(t), steadyPort(t), steadyPort(t)
	cloud := startOldBroker(t, cloudPort, fmt.Sprintf("listener %d 127.0.0.1\nallow_anonymous true", cloudPort), nil)
	inCloud := h.Login{ID: "in-cloud", Resume: true}
	dialPort(t, cloudPort).MustConnect(inCloud).Subscribe(1, "site/up/#").Disconnect()
	old := startOldBroker(t, outside, fmt.Sprintf(`per_listener_settings true
listener %d 127.0.0.1
allow_anonymous true
listener %d 127.0.0.1
password_file users
acl_file rights
connection cloud
address 127.0.0.1:%d
remote_clientid site
restart_timeout 1
topic up/# out 1 "" site/
topic down/# in 1 "" site/`, inside, outside, cloudPort), map[string]string{
		"users":  passwordFile("ann", "bob"),
		"rights": "user ann\ntopic read home/#\ntopic deny home/secret\nuser bob\ntopic read down/#\npattern $marker/#",
	})

	large := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	values := map[string]string{"home/binary": "\x00\xff\n\t\r\x80 ", "home/large": string(large)}
	ann := h.Login{Version: h.V311, ID: "ann's", User: "ann", Password: passwordOf("ann"), Resume: true}
	bob := h.Login{ID: "bob's", User: "bob", Password: passwordOf("bob"), Resume: true}
	script := h.Login{ID: "script", Resume: true}
	dialPort(t, inside).MustConnect(script).Subscribe(2, "home/live").Disconnect()
	dialPort(t, outside).MustConnect(ann).Subscribe(1, "home/live", "home/secret/#").Disconnect()
	dialPort(t, outside).MustConnect(bob).Subscribe(1, "down/#").Disconnect()

	// The bridge has its session in the cloud, which then goes away, so that a message waits for it.
	local := dialPort(t, inside).MustConnect(h.Login{}).Subscribe(1, "down/#")
	dialPort(t, cloudPort).MustConnect(h.Login{}).Retain("site/down/a", "before")
	h.Equal(t, "from the cloud", local.Receive().Line(), "down/a before")
	dialPort(t, cloudPort).MustConnect(h.Login{}).Retain("site/down/a", "")
	h.Equal(t, "from the cloud", local.Receive().Line(), "down/a ")
	cloud.Stop()
	local.Pub("up/a", "waiting")
	for topic, value := range values {
		local.Retain(topic, value)
	}
	local.Retain("home/secret", "hidden")
	for _, m := range h.Numbered(h.Message{Topic: "home/live", QoS: 2, Props: h.Props{h.ContentType.Str("text/plain")}}, 0, 50) {
		local.MustPublish(m)
	}
	old.Stop()
	database, err := os.ReadFile(filepath.Join(old.Dir, "mosquitto.db"))
	st.Must(t, err)

	b, report := importFrom(t, old)
	h.Contains(t, "the report", report, "2 users and 4 ACL lines", "1 remote with 2 bridge rules", "3 sessions with 4 subscriptions", "1 for remotes")
	if after, _ := os.ReadFile(filepath.Join(old.Dir, "mosquitto.db")); !slices.Equal(after, database) || strings.Contains(report, "Not carried over") {
		t.Errorf("the database has changed, or a directive was not carried over:\n%s", report)
	}
	b.Start()
	cloud.Start()

	resume := func(port int, login h.Login) *h.Client {
		c := dialPort(t, port).MustConnect(login)
		h.Equal(t, login.ID+" finds its session", c.Connack.SessionPresent, true)
		return c
	}
	anns, bobs, scripts, clouds := resume(outside, ann), resume(outside, bob), resume(inside, script), resume(cloudPort, inCloud)
	anns.WantNumbers(0, 50)
	first := scripts.Receive()
	h.Equal(t, "the first queued message", fmt.Sprintln(first.Number(), first.QoS, first.Props.Text(h.ContentType)), "0 2 text/plain\n")
	scripts.WantNumbers(1, 50)
	scripts.Pub("home/secret", "still hidden")
	scripts.Pub("home/live", "after")
	anns.Want("home/live after")

	got := anns.Subscribe(1, "home/+").Drain()
	h.Equal(t, "retained values that ann may read", len(got), len(values))
	for _, p := range got {
		h.Equal(t, p.Topic+" is retained and whole", p.Retain && p.Payload == values[p.Topic], true)
	}

	h.Equal(t, "what waited for the cloud", clouds.Receive().Line(), "site/up/a waiting")
	scripts.Pub("up/b", "after")
	h.Equal(t, "to the cloud", clouds.Receive().Line(), "site/up/b after")
	clouds.Pub("site/down/b", "after")
	h.EqualSlices(t, "what waited for bob", h.Lines(bobs.ReceiveN(2)), []string{"down/a before", "down/a "})
	bobs.ReceiveUntil("after") // Those may come again first, if the cloud stopped before it had Mosquitto's acknowledgements.

	h.Equal(t, "an anonymous client outside", dialPort(t, outside).Connect(h.Login{}).Code, 0x87)
	h.Equal(t, "bob's write", bobs.Publish(h.Message{Topic: "home/live", QoS: 1}).Code, 0x87)
	for _, login := range [][]string{{"--server", loopback(inside)}, {"--server", "ann:" + passwordOf("ann") + "@" + loopback(outside)}} {
		h.Contains(t, "a command", b.CLI(append([]string{"forward", "home/#", "house/#"}, login...)...).Stderr, "operator")
	}
}
