package integration

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// outboundCounts are the figures of a push or proxy, apart from their sum.
type outboundCounts struct {
	Delivered, Waiting, Dropped int
	SetAside                    int `json:"set_aside"`
}

type outboundView struct {
	outboundCounts
	ID, Trouble string
	Accepted    int
	Draining    bool
}

// An outboundWatcher follows a broker's pushes and proxies, and requires that their figures always add up.
type outboundWatcher struct {
	t *testing.T
	b *h.Broker
}

// make runs a command that makes a rule, and returns the rule's ID.
func (w outboundWatcher) make(args ...string) string {
	w.t.Helper()
	return h.ParseReply(w.t, w.b.MustCLI(append(args, "--json")...)).ID
}

func (w outboundWatcher) list() []outboundView {
	w.t.Helper()
	c := w.b.Connect(h.Login{}).Subscribe(0, "$ctrl/reply")
	defer c.Drop()
	c.Pub("$ctrl/rules", "")
	var reply struct{ Rules []outboundView }
	if err := json.Unmarshal([]byte(c.Receive().Payload), &reply); err != nil {
		w.t.Fatal(err)
	}
	for _, v := range reply.Rules {
		h.Equal(w.t, fmt.Sprintf("the sum of %+v", v), v.Delivered+v.Waiting+v.SetAside+v.Dropped, v.Accepted)
	}
	return reply.Rules
}

func (w outboundWatcher) until(id, what string, done func(outboundView) bool) {
	w.t.Helper()
	h.Eventually(w.t, id+" to have "+what, func() bool {
		for _, v := range w.list() {
			if v.ID == id {
				return done(v)
			}
		}
		return false
	})
}

func (w outboundWatcher) counts(id string, want outboundCounts) {
	w.t.Helper()
	w.until(id, fmt.Sprintf("%+v", want), func(v outboundView) bool { return v.outboundCounts == want })
}

// trouble waits for one that holds the part, or with the empty part for none.
func (w outboundWatcher) trouble(id, part string) {
	w.t.Helper()
	w.until(id, "the trouble "+strconv.Quote(part), func(v outboundView) bool {
		return strings.Contains(v.Trouble, part) && (part == "") == (v.Trouble == "")
	})
}
