package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestAnOperatorMendsAFailedGuessFromTheCommandLine(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.MustCLI("describe", "alerts/leak", "water on the floor", "--open")
	b.Connect(h.Login{ID: "d7"}).Pub("$me", "water ingress behind the kiln\x1b[2J")
	const group = "auto/water-ingress-behind-kiln"
	h.Contains(t, "unrouted", b.MustCLI("unrouted"), group, "alerts/leak", "water ingress behind the kiln")
	h.Contains(t, "the dry run", b.MustCLI("teach", group, "alerts/leak", "--dry-run"), "would teach", "d7", "moves to alerts/leak")
	h.Contains(t, "teach", b.MustCLI("teach", group, "alerts/leak"), "held messages moved: 1, learned binds moved: 1")
	b.Crash()
	h.Contains(t, "unrouted after a kill", b.MustCLI("unrouted"), "nothing has landed")
	b.MustCLI("undo")
	listed := b.MustCLI("unrouted")
	h.Contains(t, "unrouted after the undo", listed, group)
	h.Equal(t, "an escape reaches the terminal", strings.Contains(listed, "\x1b"), false)
}

func TestUnroutedSamplesNeedTheRightToRead(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic auto/#\nuser admin\ntopic deny auto/salary-list\n", twoOpenTopics))
	alice, admin := b.Connect(asUser("alice", "a")), b.Connect(asUser("admin", ""))
	alice.Pub("$auto", "salary list")
	alice.Pub("$auto", "walrus")
	listed := b.CLIWith([]string{"VTMQ_USER=admin", "VTMQ_PASSWORD=" + passwordOf("admin")}, "unrouted").Stdout
	h.Contains(t, "unrouted", listed, "auto/walrus")
	h.Equal(t, "the denied group is shown", strings.Contains(listed, "salary"), false)
	h.Contains(t, "teach", admin.Control("teach", fields("from", "auto/salary-list", "to", humidityTopic)).Error, "does not allow reading")
	h.Contains(t, "unrouted for a client", alice.Control("unrouted", "{}").Error, "operator")
}
