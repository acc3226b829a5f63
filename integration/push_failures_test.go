package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestPushWaitsWhileTheEndpointRefusesEveryMessage(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{})
	for _, code := range []int{401, 403, 404, 405, 407} {
		hook, topic := egresstest.NewWebhook(t, egresstest.Status(code)), strconv.Itoa(code)
		id := w.make("push", topic, hook.URL)
		c.Pub(topic, "first")
		c.Pub(topic, "second")
		if bodies := hook.Bodies(2); bodies[1] != "first" {
			t.Fatalf("after %d, the endpoint got %q", code, bodies)
		}
		w.trouble(id, topic)
		hook.Answer(egresstest.Status(http.StatusOK))
		w.counts(id, outboundCounts{Delivered: 2})
		h.EqualSlices(t, "bodies", slices.Compact(hook.Bodies(4)), []string{"first", "second"})
	}
}

func TestDiscardingWhatIsSetAsideStopsAtTheConfirmedCount(t *testing.T) {
	t.Parallel()
	hook, b := egresstest.NewWebhook(t, egresstest.Status(http.StatusBadRequest)), h.Start(t, h.Options{})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{})
	id := w.make("push", "t", hook.URL)
	c.Pub("t", "seen")
	c.Pub("t", "seen")
	w.counts(id, outboundCounts{SetAside: 2})
	wantParts(t, b.MustCLI("aside", id, "--discard", "--dry-run"), "--discard=2")

	c.Pub("t", "later")
	w.counts(id, outboundCounts{SetAside: 3})
	wantExit(t, b.CLI("aside", id, "--discard", "2"), 1, "--discard=2")
	wantExit(t, b.CLI("aside", id, "--discard=-1"), 1, "a number of messages")
	b.MustCLI("aside", id, "--discard=2")
	w.counts(id, outboundCounts{SetAside: 1, Dropped: 2})
	wantParts(t, b.MustCLI("aside", id), "later")
}

func TestABacklogThatHasOutgrownTheConfirmedCountIsKept(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	c, url := d.b.Connect(h.Login{}), unreachableWebhook(egresstest.NewRelay(t).Address)
	for _, rule := range [][2]string{{"push", fields("topic", "t", "url", url)}, {"split", `{"topic":"t","weights":{"away":1}}`}} {
		for _, command := range []string{"remove", "apply", "undo"} {
			id := d.do(rule[0], rule[1]).ID
			removal := fmt.Sprintf(`{"id":%q}`, id)
			request := map[string]string{"remove": removal, "apply": asItems(`{"remove":` + removal + `}`), "undo": `{"ref":1}`}[command]
			c.Pub("t", "seen")
			h.Contains(t, "the dry run", d.do(command, withField(request, `"discard":true,"dry_run":true`)).text, `"discard":1`)

			c.Pub("t", "later")
			h.Contains(t, "a new dry run", d.do(command, withField(request, `"discard":1,"dry_run":true`)).text, "is kept")
			h.Contains(t, "the note", d.do(command, withField(request, `"discard":1`)).Note, "nothing was deleted", "--discard=2")
			c.Pub("t", "after the rule")
			h.Equal(t, "waiting", d.rule(id).Waiting, 2)
			d.do("remove", withField(removal, `"discard":2`))
			d.wantRules()
		}
	}
}
