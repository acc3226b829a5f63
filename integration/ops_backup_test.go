package integration

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// publishUntilStopped sends 0, 1, 2... at QoS 1, up to a bound, and counts the acknowledgements.
func publishUntilStopped(t *testing.T, c *h.Client, topic string, acknowledged *atomic.Int64) (stop func()) {
	var stopped atomic.Bool
	done := make(chan error, 1)
	go func() {
		defer close(done)
		for i := 0; i < 5000 && !stopped.Load(); i++ {
			if err := c.Write(h.Message{Topic: topic, Payload: strconv.Itoa(i), QoS: 1}.Encode(c.Version, c.NextID())); err != nil {
				done <- err
				return
			}
			if ack, err := c.Read(h.PUBACK); err != nil || ack.Code != 0 {
				done <- errors.Join(fmt.Errorf("message %d got %v", i, ack), err)
				return
			}
			acknowledged.Add(1)
		}
	}()
	return func() {
		t.Helper()
		stopped.Store(true)
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}

func TestBackupUnderLoadRestoresEverything(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("pattern readwrite #", ""))
	admin := b.Connect(asUser("admin", ""))
	admin.MustControl("forward", `{"from":"old/#","to":"new/#","moved":"user:admin"}`)
	large := strings.Repeat("0123456789", 150_000)
	admin.Retain("old/large", large)
	alice := b.Connect(resumeAsUser("alice", "a")).Subscribe(1, "load")
	alice.MustControl("bind", `{"to":"plant/#"}`)
	alice.Disconnect()
	b.Connect(resumeAsUser("bob", "b")).Subscribe(1, "load").Disconnect()

	var acknowledged atomic.Int64
	stop := publishUntilStopped(t, b.Connect(asUser("bob", "")), "load", &acknowledged)
	h.Eventually(t, "a backlog", func() bool { return acknowledged.Load() >= 50 })
	before := int(acknowledged.Load())
	wantExit(t, b.CLIWith([]string{"VTMQ_PASSWORD=" + passwordOf("admin")}, "backup", "vtmq.backup", "--username", "admin"), 0, "saved")
	stop()
	admin.Retain("too/late", "1")
	wantPrivate(t, b.Path("vtmq.backup"))
	b.Kill()

	b.MustCLI("restore", "vtmq.backup", "--data", "restored")
	wantPrivate(t, b.Path("restored"))
	b.Options.Flags = []string{"--data", "restored"}
	b.Start()

	wantConnack(t, b, asUser("bob", "a"), rcNotAuthorized)
	alice = b.Connect(resumeAsUser("alice", "a"))
	queued := alice.Drain()
	for i, m := range queued {
		if m.Payload != strconv.Itoa(i) {
			t.Fatalf("got %v, want message %d", m, i)
		}
	}
	if others := len(b.Connect(resumeAsUser("bob", "b")).Drain()); len(queued) < before || others != len(queued) {
		t.Errorf("the queues hold %d and %d messages, want the same number and at least %d", len(queued), others, before)
	}

	admin = b.Connect(asUser("admin", "")).Subscribe(1, "#")
	if got := admin.Receive(); got.Topic != "new/large" || got.Payload != large {
		t.Errorf("the retained value is %v, of %d bytes", got, len(got.Payload))
	}
	alice.Pub("$me/t", "1")
	alice.Pub("old/t", "2")
	alice.Pub("load", "3")
	admin.WantUnordered("plant/t 1", "new/t 2", "load 3")
	alice.Want("load 3")
}

func TestRestoreRefusesADamagedBackupAndAUsedFolder(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.Connect(h.Login{}).Retain("t", "1")
	backup := b.MustCLI("backup", "-")
	restore := func(backup, dir string) h.Result {
		return h.Run(t, h.Command{Dir: b.Dir, Args: []string{"restore", "-", "--data", dir}, Stdin: backup})
	}
	flipped := []byte(backup)
	flipped[len(flipped)/2] ^= 1

	wantExit(t, restore(backup, "data"), 1, "already holds a store")
	wantExit(t, restore("some other file, long enough to have a header", "restored"), 1, "not a vtmq backup")
	wantExit(t, restore(backup[:len(backup)-1], "restored"), 1, "damaged")
	wantExit(t, restore(string(flipped), "restored"), 1, "damaged")
	wantExit(t, restore(backup, "restored"), 0, "restored")

	b.Options.Flags = []string{"--data", "restored"}
	b.Restart()
	b.Connect(h.Login{}).Subscribe(1, "t").Want("t 1")
}

func TestRefusedBackupLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic #", ""))
	b.WriteFile("vtmq.backup", "yesterday")
	wantExit(t, b.CLIWith([]string{"VTMQ_PASSWORD=" + passwordOf("alice")}, "backup", "vtmq.backup", "--username", "alice"), 1, "only an operator")
	if got, err := os.ReadFile(b.Path("vtmq.backup")); string(got) != "yesterday" {
		t.Errorf("the file holds %q (%v)", got, err)
	}
}
