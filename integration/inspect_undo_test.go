package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func changeNumber(n int) string { return fmt.Sprintf(`{"change":%d}`, n) }

func TestHistoryAndUndoSurviveRestarts(t *testing.T) {
	eachOperatorAPI(t, withAuth("user alice\ntopic #\n", ""), func(t *testing.T, d *operatorAPI) {
		h.Contains(t, "an empty history", d.do("history", "").text, `"history":[]`, `"revision":0`)
		d.refused("undo", "", "no change to undo")
		h.Equal(t, "the first change", d.forward("a/#", "b/#").Change, 1)
		h.Equal(t, "the same rule again", d.forward("a/#", "b/#").Change, 0)
		h.Equal(t, "a replacement", d.forward("a/#", "c/#").Change, 2)
		device := d.b.Connect(asUser("alice", "d7"))
		device.MustControl("subscribe", `{"topic":"own/#"}`)
		device.Pub("$me/violin", "")
		h.Equal(t, "a removal", d.do("remove", `{"id":"r2"}`).Change, 3)
		d.b.Crash()

		reply := d.do("history", "")
		last := reply.History[0]
		h.Equal(t, "the history", fmt.Sprint(*reply.Revision, reply.Total, last.Change, " ", last.Who, " ", last.Command, " ", last.Undoable), "3 3 3 admin remove true")
		h.Equal(t, "how it came", last.Via, map[bool]string{true: "http", false: "mqtt"}[d.overHTTP]+" from 127.0.0.1")
		if at, err := time.Parse(time.RFC3339, last.Time); err != nil || time.Since(at).Abs() > time.Hour {
			t.Errorf("the time is %q: %v", last.Time, err)
		}
		d.do("undo", "")
		d.wantRules("r2", "r3", "r4")
		d.do("undo", "")
		d.wantRules("r1", "r3", "r4")
		d.b.Restart()
		d.refused("undo", changeNumber(2), "undone already, by change 5")
		h.Equal(t, "the third undo", d.do("undo", "").Change, 6)
		d.refused("undo", "", "no change to undo")
		d.do("undo", changeNumber(6))
		d.wantRules("r1", "r3", "r4")
		h.Contains(t, "a bare undo after a redo", d.do("undo", "").Note, "undo change 1")
		h.Equal(t, "the next rule", d.forward("x", "y").ID, "r5")
	})
}

func TestUndoIsRefusedOnlyByChangesInItsWay(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{Config: "storage: {sync: false}"})
	const rename = `forward {"from":"old/#","to":"new/#"}`
	const parent = `subscribe {"client":"c","topic":"a/#","name":"p"}`
	run := func(line string) commandReply {
		command, request, _ := strings.Cut(line, " ")
		if request == "" {
			all := d.do("rules", "").Rules
			request = fmt.Sprintf(`{"id":%q}`, all[len(all)-1].ID)
		}
		return d.do(command, request)
	}
	// A remove takes the newest rule. The last line but one is undone.
	for name, test := range map[string]struct {
		lines   []string
		blocked bool
	}{
		"replaced":                {[]string{rename, `forward {"from":"old/#","to":"other/#"}`}, true},
		"removed":                 {[]string{rename, "remove"}, true},
		"its place is taken":      {[]string{rename, "remove", `forward {"from":"old/#","to":"other/#"}`}, true},
		"a loop":                  {[]string{rename, "remove", `forward {"from":"new/#","to":"old/#"}`}, true},
		"chained after":           {[]string{rename, `forward {"from":"new/#","to":"newer/#"}`}, true},
		"chained before":          {[]string{rename, `forward {"from":"older/#","to":"old/#"}`}, true},
		"a copy of the new name":  {[]string{rename, `copy {"from":"new/a","to":"c"}`}, true},
		"a bind on the new name":  {[]string{rename, `bind {"client":"*","from":"new/#","to":"c/#"}`}, true},
		"a subscriber to it":      {[]string{rename, `subscribe {"client":"c","topic":"new/#"}`}, true},
		"a split of it":           {[]string{rename, `split {"topic":"new/#","weights":{"c":1}}`}, true},
		"a child":                 {[]string{parent, `subscribe {"client":"c","topic":"a/b","parent":"p"}`}, true},
		"the parent has gone":     {[]string{parent, `subscribe {"client":"c","topic":"a/b","parent":"p"}`, "remove", "remove"}, true},
		"described again":         {[]string{`describe {"topic":"t","description":"one"}`, `describe {"topic":"t","description":"two"}`}, true},
		"another rename":          {[]string{rename, `forward {"from":"x/#","to":"y/#"}`}, false},
		"a merge":                 {[]string{rename, `forward {"from":"x/#","to":"new/#"}`}, false},
		"a copy of all":           {[]string{rename, `copy {"from":"#","to":"archive/#"}`}, false},
		"a copy of both names":    {[]string{rename, `copy {"from":"+/t","to":"c/d/e"}`}, false},
		"a copy of the old name":  {[]string{rename, `copy {"from":"old/#","to":"c/#"}`}, false},
		"an older split, changed": {[]string{`split {"topic":"new/#","weights":{"c":1}}`, rename, `split {"topic":"new/#","weights":{"c":2}}`}, false},
		"another description":     {[]string{`describe {"topic":"t","description":"one"}`, `describe {"topic":"u","description":"two"}`}, false},
	} {
		var changes []int
		for _, line := range test.lines {
			changes = append(changes, run(line).Change)
		}
		last := len(changes) - 1
		reply := d.try("undo", changeNumber(changes[last-1]))
		if reply.OK == test.blocked || test.blocked && !strings.Contains(reply.Error, fmt.Sprintf("after change %d by", changes[last])) {
			t.Errorf("%s: %s", name, reply.text)
		}
		for d.try("undo", "").OK {
		}
		d.refused("undo", "", "no change to undo")
		d.wantRules()
	}
}

func TestUndoEndsAClientsOwnChildren(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("subscribe", `{"client":"c","topic":"a/#","name":"p"}`)
	d.b.Connect(h.Login{ID: "c"}).MustControl("subscribe", `{"topic":"a/b","parent":"p"}`)
	d.do("undo", "")
	d.wantRules()
	d.do("undo", changeNumber(2))
	d.wantRules("r1", "r2")
}

func TestSomeChangesCannotBeUndone(t *testing.T) {
	t.Parallel()
	hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusGone))
	d := startOperatorAPI(t, h.Options{Config: "rules:\n  - copy: {from: a, to: b}\n"})
	d.do("push", fmt.Sprintf(`{"topic":"p","url":%q}`, hook.URL))
	d.b.Connect(h.Login{ID: "d7"}).Pub("p", "refused")
	for _, call := range [][2]string{{"resend", `{"id":"r2"}`}, {"aside", `{"id":"r2","discard":true}`}} {
		h.Eventually(t, "the message to be set aside", func() bool { return d.rule("r2").SetAside == 1 })
		d.do(call[0], call[1])
	}
	d.do("kick", `{"client":"d7"}`)
	for change, why := range map[int]string{1: "config file", 3: "may have gone out", 4: "are gone", 5: "session has ended"} {
		d.refused("undo", changeNumber(change), "cannot be undone", why)
	}
	d.refused("undo", "", "kick d7", "give its number")
	d.b.Restart()
	h.Equal(t, "the revision after a restart with the same file", *d.do("history", "").Revision, 5)

	d.forward("x", "y")
	d.b.WriteFile("config.yaml", "rules:\n  - forward: {from: x, to: y}\n")
	mustReload(d.b)
	h.Equal(t, "who reloaded", d.do("history", `{"limit":1}`).History[0].Who, "the config file")
	d.refused("undo", changeNumber(6), "after change 7", "change it there")
}

func TestUndoOfAForwardReturnsValuesAndDescriptions(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	c := d.b.Connect(h.Login{ID: "d7"})
	described := func() string { return d.do("topics", `{"filter":"+/described"}`).text }
	d.do("describe", `{"topic":"old/described","description":"boiler pressure","open":true}`)
	before := described()
	c.Retain("old/before", "1")
	c.Retain("old/rewritten", "2")
	c.Retain("new/native", "3")
	d.do("forward", `{"from":"old/#","to":"new/#","moved":"*"}`)
	c.Retain("old/during", "4")
	c.Retain("new/rewritten", "5")
	d.b.Crash()

	for _, restart := range []func(){func() {}, d.b.Crash} {
		d.do("undo", changeNumber(2))
		restart()
		d.wantRetained("new/native 3", "new/rewritten 5", "old/before 1", "old/during 4")
		h.Equal(t, "the descriptions", described(), before)
		d.do("undo", changeNumber(*d.do("history", "").Revision))
		d.wantRetained("new/before 1", "new/during 4", "new/native 3", "new/rewritten 5")
	}
	d.do("undo", "")
	d.do("undo", "")
	h.Contains(t, "the catalogue in the end", described(), `"topics":[]`)
}

func TestUndoOfAForwardIsFinishedAfterACrash(t *testing.T) {
	t.Parallel()
	const values = 1000
	d := startOperatorAPI(t, h.Options{})
	retainMany(d.b.Connect(h.Login{}), values)
	d.forward("r/#", "new/#")
	d.c.Publish(h.Message{Topic: "$ctrl/undo"})
	d.b.WaitLog("rule removed") // it is stored, and the values are about to move
	d.b.Crash()
	d.wantRules()
	h.Equal(t, "values under the old name", strings.Count(d.do("tree", `{"topic":"r","limit":10000}`).text, `"retained"`), values)
	h.Equal(t, "values under the new name", strings.Count(d.do("tree", `{"topic":"new"}`).text, `"retained"`), 0)
}

func TestUndoOrRemovalOfABacklogNeedsDiscard(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("split", `{"topic":"jobs","weights":{"w1":1}}`)
	d.do("split", `{"topic":"jobs","weights":{"w2":1}}`)
	d.b.Connect(h.Login{}).Pub("jobs", "waits")
	d.do("undo", "")
	h.Equal(t, "the backlog, under the first weights again", d.rule("r1").Waiting, 1)

	h.Contains(t, "a dry run", d.do("undo", `{"dry_run":true}`).text, "needs discard")
	d.refused("undo", "", "backlog of 1", "discard")
	d.refused("remove", `{"id":"r1"}`, "backlog of 1")
	d.refused("apply", asItems(`{"remove":{"id":"r1"}}`), "backlog of 1")
	d.do("undo", `{"discard":true}`)
	d.wantRules()
	h.Equal(t, "the record", d.do("drops", `{"reason":"discarded"}`).Drops[0].Count, 1)
}

func TestOfOperatorsWithOneRevisionOneWins(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	var rivals []*h.Client
	for i := range 4 {
		rivals = append(rivals, d.b.Connect(h.Login{ID: fmt.Sprint("operator", i)}).Subscribe(0, "$ctrl/reply"))
	}
	for revision := range 5 {
		for i, c := range rivals {
			c.Publish(h.Message{Topic: "$ctrl/forward", Payload: fmt.Sprintf(`{"from":"a","to":"b/%d/%d","revision":%[1]d}`, revision, i)})
		}
		// A list is never older than its revision, even while a change is on its way to the disk.
		for listed := 0; listed <= revision; {
			reply := d.do("rules", "")
			if listed = *reply.Revision; listed > revision {
				h.Contains(t, "the rules", reply.text, fmt.Sprintf(`"id":"r%d"`, listed))
			}
		}
		wins := 0
		for _, c := range rivals {
			if reply := parseCommandReply(t, c.Receive().Payload); reply.OK {
				wins++
			} else {
				h.Contains(t, "the refusal", reply.Error, "out of date", fmt.Sprintf("change %d by operator", revision+1))
			}
		}
		h.Equal(t, "the winners", wins, 1)
	}
	for command, request := range map[string]string{
		"remove": `{"id":"r4"}`, "undo": changeNumber(4), "kick": `{"client":"operator0"}`, "describe": `{"topic":"t"}`, "apply": asItems(),
	} {
		d.refused(command, withField(request, `"revision":4`), "revision 4 is out of date")
	}
	d.refused("undo", `{"revision":6}`, "there is no revision 6")
	d.do("undo", `{"revision":5}`)
}
