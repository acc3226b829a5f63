package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestOldNameClientsTellWhenAMigrationIsFinished(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	want := func(ids ...string) {
		t.Helper()
		h.EqualSlices(t, "who uses the old name", d.rule("r1").OldNameClients, ids)
	}
	d.forward("old/#", "new/#")
	h.Contains(t, "a new forward", d.do("rules", "").text, `"old_name_clients":[]`)
	d.b.Connect(h.Login{ID: "app", Resume: true}).Subscribe(1, "old/+").Disconnect()
	d.b.Connect(h.Login{ID: "all"}).Subscribe(0, "#", "+/t", "new/#")
	d.b.Connect(h.Login{ID: "ruled", Resume: true}).Subscribe(0, "$me/#").Disconnect()
	d.do("subscribe", `{"client":"ruled","topic":"old/#"}`)
	d7 := d.b.Connect(h.Login{ID: "d7"})
	d7.Pub("old/a", "")
	d7.Pub("old/b", "")
	retired := d.b.Connect(h.Login{ID: "retired"})
	retired.Pub("old/a", "")
	retired.Disconnect()
	want("app", "d7", "retired", "ruled")
	h.Equal(t, "the messages", d.rule("r1").Messages, 3)
	d.b.Crash()
	want("app", "d7", "retired", "ruled")

	d7 = d.b.Connect(h.Login{ID: "d7"})
	d7.Pub("new/a", "")
	want("app", "d7", "retired", "ruled")
	d7.Pub("old/b", "")
	d7.Pub("new/b", "")
	want("app", "retired", "ruled")
	d7.Pub("old/b", "gone back at once")
	want("app", "d7", "retired", "ruled")
	d.do("kick", `{"client":"d7"}`)
	d.do("kick", `{"client":"retired"}`)
	d.refused("kick", `{"client":"retired"}`, "no client")
	d.b.Connect(h.Login{ID: "app", Resume: true}).Subscribe(1, "new/+").Unsubscribe("old/+")
	want("ruled")
	d.do("remove", `{"id":"r2"}`)
	d.b.Restart()
	want()
}

func TestListsAreFilteredAndPaged(t *testing.T) {
	eachOperatorAPI(t, withAuth("user alice\ntopic #\n", ""), func(t *testing.T, d *operatorAPI) {
		d.b.Connect(resumeAsUser("alice", "a/1")).Subscribe(1, "new/#", "$me/#").Disconnect()
		c := d.b.Connect(asUser("alice", "a2"))
		d.b.Connect(asUser("bob", "b1"))
		d.forward("old/#", "new/#")
		d.do("bind", `{"client":"a*","to":"plant/{client}/#"}`)
		d.do("split", `{"topic":"jobs","weights":{"b1":1}}`)
		c.MustControl("subscribe", `{"topic":"own"}`)
		c.Retain("old/t", "v")
		c.Retain("old/u/deep", "v")
		c.Retain("old//", "v")

		h.Equal(t, "a client", fmt.Sprint(d.do("clients", `{"client":"a/1"}`).Clients), "[{a/1 alice $vt/a%2F1 false [{$me/#} {new/#}] [r2] 3}]")
		h.Contains(t, "a branch", d.do("tree", `{"topic":"new"}`).text, `{"topic":"new/t","children":false,"former":["old/t"],"retained":{"size":1,"payload":"v"`)
		h.Contains(t, "the status", d.do("status", "").text, `"rules":4`, `"revision":3`, `"queued":3`)
		for call, want := range map[string]string{
			`rules "owner":"operator"`: "r1 r2 r3", `rules "kind":"split"`: "r3", `rules "client":"a2"`: "r2 r4", `rules "client":"b*"`: "r3",
			`rules "topic":"new/x"`: "r1", `rules "search":"PLANT"`: "r2", `rules "id":"r9"`: "",
			`clients "user":"alice"`: "a/1 a2", `clients "client":"*1"`: "a/1 b1", `clients "connected":false`: "a/1",
			`clients "backlogged":true`: "a/1", `clients "search":"BOB"`: "b1",
			`history "search":"admin"`: "3 2 1", `history "search":"jobs"`: "3",
			`tree "topic":"new/"`: "new/ new/t new/u", `topics "filter":"new/#"`: "new// new/t new/u/deep",
		} {
			command, fields, _ := strings.Cut(call, " ")
			var got []string
			for more := ""; ; {
				reply := d.do(command, `{"limit":1,`+fields+more+`}`)
				h.Equal(t, "the total of "+call, reply.Total, len(strings.Fields(want)))
				// The first field of an item is what names it.
				if _, item, found := strings.Cut(reply.text, `":[{"`); found {
					got = append(got, strings.Trim(item[strings.Index(item, ":")+1:strings.Index(item, ",")], `"`))
				}
				if more = fmt.Sprintf(`,"cursor":%q`, reply.Cursor); reply.Cursor == "" {
					break
				}
			}
			h.Equal(t, call, strings.Join(got, " "), want)
		}
	})
}

func TestBadInputToTheCommandsThatShow(t *testing.T) {
	eachOperatorAPI(t, h.Options{}, func(_ *testing.T, d *operatorAPI) {
		for call, cause := range map[string]string{
			`explain {}`: `needs the field "topic"`, `explain {"topic":"a/#"}`: "a/#", `explain {"topic":"a","qos":3}`: "qos must be",
			`explain {"topic":"a\u0000"}`: "topic", `undo {"change":0}`: "numbered from 1", `undo {"change":9}`: "no change 9",
			`undo {"change":1.5}`: "whole number", `undo {"change":99999999999999999999}`: "whole number", `undo {"revision":-1}`: "negative",
			`undo {"dry_run":"yes"}`: "true or false", `undo {"dry_run":null}`: "cannot be empty", `undo {"dryrun":true}`: `did you mean "dry_run"`,
			`apply {}`: `needs the field "rules"`, `apply {"rules":{}}`: "must be a list", `apply {"rules":null}`: "must be a list",
			`apply {"rules":[null]}`: "item 1", `apply {"rules":[{}]}`: "item 1", `apply {"rules":[{"forward":[]}]}`: "item 1",
			`apply {"rules":[{"describe":{"topic":"t"}}]}`: "makes no rule", `apply {"rules":[],"rules":[]}`: "twice",
			`rules {"limit":0}`: "between 1 and", `rules {"limit":10001}`: "between 1 and", `rules {"kind":"froward"}`: `did you mean "forward"`,
			`rules {"cursor":"x"}`: "cursor", `rules {"topic":"a#"}`: "a#", `history {"cursor":"-1"}`: "cursor", `drops {"cursor":"x"}`: "cursor",
			`drops {"reason":"slow"}`: "unknown reason", `drops {"topic":"#/a"}`: "#/a", `clients {"connected":2}`: "true or false",
			`tree {"cursor":"x"}`: "cursor", `tree {"topic":"a/#"}`: "no + or #", `traffic {"limit":1}`: "at least 2", `status {"x":1}`: "unknown field",
		} {
			command, request, _ := strings.Cut(call, " ")
			d.refused(command, request, cause)
		}
	})
}

func TestOthersLearnNothingOfOtherClients(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, withAuth("user alice\ntopic #\n\nuser bob\ntopic #\n", ""))
	d.b.Connect(asUser("bob", "private-phone")).Subscribe(1, "#").MustControl("bind", `{"to":"private/#"}`)
	d.do("subscribe", `{"client":"private-phone","topic":"private/#"}`)
	alice := &operatorAPI{t: t, b: d.b, login: asUser("alice", "d7")}
	for _, command := range strings.Fields("explain drops history undo apply clients tree status traffic aside resend kick") {
		alice.refused(command, "", "only an operator")
	}
	shown := alice.do("bind", `{"to":"a/#","dry_run":true}`).text + alice.do("bind", `{"to":"a/#"}`).text + alice.do("rules", `{"client":"*"}`).text +
		alice.refused("bind", `{"to":"b/#","revision":0}`, "only an operator") + alice.refused("remove", `{"id":"r3","revision":0}`) +
		alice.refused("remove", `{"id":"r1","dry_run":true}`) + alice.do("remove", `{"id":"r3","dry_run":true}`).text
	if strings.Contains(shown, "private") || strings.Contains(shown, "admin") || strings.Contains(shown, `"revision"`) {
		t.Errorf("alice was shown %s", shown)
	}
	wantExit(t, d.b.CLIWith([]string{"VTMQ_USERNAME=alice", "VTMQ_PASSWORD=" + passwordOf("alice")}, "rules"), 0, "no rules")
}

func TestTrafficShowsWhoSendsToWhom(t *testing.T) {
	eachOperatorAPI(t, h.Options{}, func(t *testing.T, d *operatorAPI) {
		d.forward("old/#", "new/#")
		h.Contains(t, "an idle rule", d.do("traffic", "").text, `"seconds":0`, `"from":"name:old/#","to":"topic:new/#"`)
		app, d7 := d.b.Connect(h.Login{ID: "app"}).Subscribe(0, "old/#"), d.b.Connect(h.Login{ID: "d7"})
		var graph string
		h.Eventually(t, "traffic to be measured", func() bool {
			d7.Pub("old/t", "")
			app.Receive()
			graph = d.do("traffic", "").text
			return strings.Contains(graph, "publisher:d7")
		})
		h.Contains(t, "the graph", graph, `"from":"publisher:d7","to":"name:old/t"`, `"from":"name:old/t","to":"topic:new/t","kind":"forward","rule":"r1"`,
			`"from":"topic:new/t","to":"subscriber:app"`, `"as":"old/t"`)
		h.Contains(t, "another topic", d.do("traffic", `{"topic":"other/#"}`).text, `"edges":[]`)
	})
}

func TestTheCLIShowsAndUndoes(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.Connect(h.Login{ID: "app\x1b[2J", Resume: true}).Subscribe(1, "old/#").Disconnect()
	d7 := b.Connect(h.Login{ID: "d7"})
	d7.Retain("old/t", "21")
	run := func(line string, parts ...string) {
		t.Helper()
		wantExit(t, b.CLI(strings.Fields(line)...), 0, parts...)
	}
	run("forward old/# new/# --dry-run", "would make", "old/t -> new/t moves", "revision")
	run("forward old/# new/#", "this is change 1")
	run("copy new/# archive/# --revision 1", "this is change 2")
	h.Equal(t, "the tree of explain", b.MustCLI("explain", "--client", "d7", "old/t", "on"), `$vt/d7 publishes to old/t
└─ topic new/t
   ├─ r1 (forward old/# to new/#) takes old/t to new/t
   ├─ r2 (copy new/# to archive/#) takes new/t to archive/t
   │  └─ topic archive/t
   │     └─ no subscriber
   ├─ r1 (forward old/# to new/#) keeps the old name old/t alive
   └─ app\x1b[2J gets it as old/t at QoS 1, when it returns
`)
	b.MustCLI("bind", "--client", "d7", "plant/#")
	d7.Publish(h.Message{Topic: "$me/t", QoS: 1})
	run("drops plant/#", "$me/t -> plant/t", "no_subscriber")
	run("rules r1", `old name used by app\x1b[2J`)
	run("clients --backlogged", "old/#")
	run("tree new", "new/t", "21")
	run("status", "3, at revision 3")
	run("undo", "undo change 3")
	run("history --limit 2", "[undone by 4]", "add --cursor '3'")
	wantExit(t, b.CLI("undo", "1"), 1, "after change 2")
	run("traffic", "forward r1")
}
