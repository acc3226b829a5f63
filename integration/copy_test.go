package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestCopyCarriesQoSRetainFlagAndProperties(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	op.Retain("src/earlier", "not copied")
	op.MustControl("copy", `{"from":"src/#","to":["a/#","b/#"]}`)
	sub := b.Connect(h.Login{}).Subscribe(2|h.RetainAsPublished, "a/#")
	op.MustPublish(h.Message{Topic: "src/x", Payload: "v", QoS: 2, Retain: true, Props: passedProps})
	p := sub.Receive()
	if p.Line() != "a/x v" || p.QoS != 2 || !p.Retain {
		t.Errorf("got %v", p)
	}
	wantPassedProps(t, "properties", p)
	op.Retain("a/back", "one-way")
	b.Connect(h.Login{}).Subscribe(1, "#").WantUnordered("src/earlier not copied", "src/x v", "a/x v", "b/x v", "a/back one-way")
	op.Retain("src/x", "")
	b.Connect(h.Login{}).Subscribe(1, "+/x").Want()
}

func TestBodyIsStoredOnceForAllTopicsAndQueues(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	op.MustControl("copy", `{"from":"src","to":["a","b","c"]}`)
	var logins []h.Login
	for i := range 5 {
		logins = append(logins, park(b, h.V311, fmt.Sprint("sub", i), 1, "+"))
	}
	body := strings.Repeat("x", 500_000)
	op.Retain("src", body)
	if stored := op.WaitStat("store/messages/bytes", func(n int) bool { return n >= len(body) }); stored >= 2*len(body) {
		t.Errorf("%d bytes are stored for a body of %d", stored, len(body))
	}
	b.Crash()
	for _, login := range logins {
		for _, p := range b.Connect(login).ReceiveN(4) {
			h.Equal(t, "the body on "+p.Topic+" is intact", p.Payload == body, true)
		}
	}
}
