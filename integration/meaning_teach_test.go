package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestAnOperatorMendsAFailedGuessFromTheCommandLine(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	// Both fit equally badly, so neither is chosen.
	b.MustCLI("describe", "kiln/leak", "--open")
	b.MustCLI("describe", "kiln/door", "--open")
	b.Connect(h.Login{ID: "d7"}).Pub("$me", "water ingress behind the kiln\u202e")
	const group = "auto/water-ingress-behind-kiln"
	h.Contains(t, "unrouted", b.MustCLI("unrouted"), group, "kiln/leak", "water ingress behind the kiln")
	h.Contains(t, "the dry run", b.MustCLI("teach", group, "kiln/leak", "--dry-run"), "would teach", "d7", "moves to kiln/leak")
	h.Contains(t, "teach", b.MustCLI("teach", group, "kiln/leak"), "held messages moved: 1, learned binds moved: 1")
	b.Crash()
	h.Contains(t, "unrouted after a kill", b.MustCLI("unrouted"), "nothing has landed")
	b.MustCLI("undo")
	listed := b.MustCLI("unrouted")
	h.Contains(t, "unrouted after the undo", listed, group)
	h.Equal(t, "a control character reaches the terminal", strings.Contains(listed, "\u202e"), false)
}

func TestUnroutedSamplesNeedTheRightToRead(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic auto/#\nuser admin\ntopic deny auto/salary-list\ntopic deny hr/#\n", twoOpenTopics))
	alice, admin := b.Connect(asUser("alice", "a")), b.Connect(asUser("admin", ""))
	alice.Pub("$auto", "salary list")
	alice.Pub("$auto", "walrus")
	asAdmin := []string{"VTMQ_USERNAME=admin", "VTMQ_PASSWORD=" + passwordOf("admin")}
	listed := b.CLIWith(asAdmin, "unrouted").Stdout
	h.Contains(t, "unrouted", listed, "auto/walrus")
	h.Equal(t, "the denied group is shown", strings.Contains(listed, "salary"), false)
	h.Contains(t, "teach", admin.Control("teach", fields("from", "auto/salary-list", "to", humidityTopic)).Error, "does not allow reading")
	admin.MustControl("describe", `{"topic":"hr/pay","open":true}`)
	admin.MustControl("teach", fields("from", "auto/walrus", "to", "hr/pay"))
	described := b.CLIWith(asAdmin, "describe", "hr/pay", "--open", "--json").Stdout
	h.Contains(t, "describe", described, "hr/pay")
	h.Equal(t, "describe shows what a denied topic was taught", strings.Contains(described, "walrus"), false)
	h.Contains(t, "unrouted for a client", alice.Control("unrouted", "{}").Error, "operator")
}
