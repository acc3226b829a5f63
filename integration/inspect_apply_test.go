package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestApplyIsAllOrNoneAndUndoneTogether(t *testing.T) {
	t.Parallel()
	// Past some hundreds of rules, a change is tried on a copy of the table.
	for _, extra := range []int{0, 600} {
		t.Run(fmt.Sprint(extra, " more"), func(t *testing.T) {
			t.Parallel()
			d := startOperatorAPI(t, withAuth("user alice\ntopic old/#\ntopic read side/#\n", ""))
			c := d.b.Connect(asUser("alice", "app")).Subscribe(1, "$me/#")
			c.TrySubscribe(1, h.Props{h.User("name", "sides")}, "side/#")
			c.Retain("old/t", "kept")
			d.do("copy", `{"from":"old/#","to":"gone/#"}`)
			items := []string{
				`{"remove":{"id":"r1"}}`, `{"forward":{"from":"old/#","to":"new/#"}}`, `{"subscribe":{"user":"alice","topic":"new/#"}}`,
				`{"subscribe":{"client":"app","topic":"side/a","parent":"sides"}}`,
			}
			for i := range extra {
				items = append(items, fmt.Sprintf(`{"forward":{"from":"a/%d/#","to":"b/%[1]d/#"}}`, i))
			}
			before, place := d.state(), fmt.Sprint("item ", len(items)+1)
			for last, parts := range map[string][]string{
				`{"forward":{"from":"new/#","to":"old/#"}}`:                {place, "loop"},
				`{"forward":{"from":"old/#","to":"other/#"}}`:              {place, "would replace an earlier rule"},
				`{"proxy":{"from":"p","remote":"nowhere"}}`:                {place, "unknown remote"},
				`{"subscribe":{"client":"app","topic":"x","parent":"no"}}`: {place, "parent"},
				`{"forward":{"from":"x","to":"y","dry_run":true}}`:         {place, "unknown field"},
				`{"kick":{"client":"app"}}`:                                {place, "unknown kind"},
				`{"remove":{"id":"r99"}}`:                                  {"r99"},
			} {
				d.refused("apply", asItems(strings.Join(items, ","), last), parts...)
			}
			h.Equal(t, "the state", d.state(), before)

			reply := d.do("apply", asItems(items...))
			h.Equal(t, "the change and its first rules", fmt.Sprint(reply.Change, reply.IDs[:3], len(reply.IDs)), fmt.Sprint("2 [r2 r3 r4] ", 3+extra))
			c.Pub("old/t", "live")
			c.Want("$me/new/t kept", "$me/new/t live")
			wantPuback(t, c, "forbidden", rcNotAuthorized)
			h.Equal(t, "the same again", d.do("apply", asItems(items[1:]...)).Change, 0)
			d.b.Crash()
			h.Equal(t, "the rules", d.do("rules", "").Total, 3+extra)
			d.do("undo", "")
			d.wantRules("r1")
			d.wantRetained("old/t kept")
		})
	}
}

func TestApplyReadsFilesAsEditorsLeaveThem(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.b.WriteFile("windows.yaml", "\uFEFF# migration\r\n\r\nrules:\r\n\r\n  - forward:\r\n      from: a/#\r\n\r\n      to: b/#\r\n  - copy: {from: c, to: [d, e]}\r\n\r\n")
	wantExit(t, d.b.CLI("apply", "windows.yaml", "--dry-run"), 0, `forward {from: "a/#", to: "b/#"}`, `to: ["d", "e"]`, "nothing was changed")
	wantExit(t, d.b.CLI("apply", "windows.yaml", "--revision", "0"), 0, "rules made: 2, removed: 0", "this is change 1")
	wantExit(t, h.Run(t, h.Command{Args: []string{"apply", "-", "--server", d.b.URL("mqtt")}, Stdin: "- remove: {id: r2}"}), 0, "this is change 2")
	d.b.WriteFile("empty.yaml", "\n# nothing\n")
	wantExit(t, d.b.CLI("apply", "empty.yaml"), 1, "empty.yaml: the file is empty")
	d.b.WriteFile("bad.yaml", "# one\r\n\r\n- copy: {from: x, to: y}\r\n- forward: {form: x, to: y}\r\n")
	wantExit(t, d.b.CLI("apply", "bad.yaml"), 1, "bad.yaml:4", `did you mean "from"`)
	wantExit(t, d.b.CLI("apply", "absent.yaml"), 1, "absent.yaml")
	d.wantRules("r1")
}

func TestRulesAsYAMLRoundTrip(t *testing.T) {
	t.Parallel()
	line := egresstest.NewRelay(t)
	remotes := remoteSection(line.Address, "5")
	d := startOperatorAPI(t, h.Options{Config: remotes})
	const odd = `\"q\" 'x': \\n *&!%@ ,[] é客\u00a0\u2028\ufeff😀\udb40\udc01 `
	d.do("apply", asItems(
		`{"forward":{"from":"tele/{a}/{b}","to":"home/{b}/{a}/ `+odd+`"}}`, `{"copy":{"from":"null","to":["007","true","~"],"when":"text == 'a\\\\b' &&\n\tqos > 0"}}`,
		`{"bind":{"client":"*","user":"`+odd+`\u007f\u0001\u0085\u001b\r","to":"{client}/#"}}`, `{"subscribe":{"client":"c","about":"`+odd+`","name":"- n"}}`,
		`{"subscribe":{"client":"c","topic":"#","as":"$me/#","parent":"- n","priority":-3,"max_load":2}}`,
		`{"split":{"topic":"s/#","weights":{"a=b":0.125,"1":0,"<<":1,"`+odd+`":1000},"sticky":"topic"}}`,
		`{"push":{"topic":"p/#","url":"`+unreachableWebhook(line.Address)+`/a%2Fb"}}`, `{"proxy":{"from":"x/+","remote":"far","to":"y/+"}}`))
	d.b.Connect(h.Login{ID: "own"}).MustControl("bind", `{"to":"own/#"}`)
	text := d.b.MustCLI("rules", "--yaml")
	h.Contains(t, "the listing", text, "# left out")
	d.b.WriteFile("rules.yaml", text)
	wantExit(t, d.b.CLI("apply", "rules.yaml"), 0, "already in force")

	other := h.Start(t, h.Options{Config: remotes + text})
	h.Equal(t, "the rules of a broker with that config", other.MustCLI("rules", "--yaml"), text[:strings.Index(text, "# left out")])
}

func TestSecretsStayHiddenAndSurviveARoundTrip(t *testing.T) {
	t.Parallel()
	const path = "/" + "t0ken-in-path"
	hook, line := egresstest.NewWebhook(t, egresstest.Status(http.StatusServiceUnavailable)), egresstest.NewRelay(t)
	d := startOperatorAPI(t, h.Options{HTTP: true, Config: fmt.Sprintf("remotes:\n  far: {url: 'mqtt://me:%s@%s'}\n", secretMark, line.Address)})
	url := strings.Replace(hook.URL, "//", "//"+secretMark+":"+secretMark+"@", 1) + path + "?key=" + secretMark
	push := func(fields, key string) string {
		return fmt.Sprintf(`{%s,"url":%q,"secret":"%s!"}`, fields, url+key, secretMark+key)
	}
	shown := d.do("push", withField(push(`"topic":"p"`, "0"), `"dry_run":true`)).text
	shown += d.do("push", push(`"topic":"p","name":"n"`, "0")).text + d.do("proxy", `{"from":"x","remote":"far"}`).text
	shown += d.do("push", push(`"topic":"twin"`, "1")).text + d.do("push", push(`"topic":"twin","priority":1`, "2")).text
	shown += d.refused("push", push(`"topic":"p/#/bad"`, "0")) + d.refused("apply", asItems(`{"push":`+push(`"topic":"p","parent":"no"`, "0")+`}`))
	shown += d.refused("push", fmt.Sprintf(`{"topic":"p","url":%q}`, "ftp"+url)) + d.refused("push", fmt.Sprintf(`{"topic":"p","url":%q`, url))

	text := d.b.MustCLI("rules", "--yaml")
	d.b.WriteFile("same.yaml", text)
	wantExit(t, d.b.CLI("apply", "same.yaml"), 0, "already in force")
	d.b.WriteFile("edited.yaml", strings.Replace(text, `topic: "p"`, `topic: "q"`, 1))
	shown += text + d.b.MustCLI("apply", "edited.yaml")
	d.b.Connect(h.Login{}).Pub("q", "m")
	request := hook.Wait(1)[0]
	h.Equal(t, "whether the edited push has its secrets", request.Header.Get("Authorization") != "" && request.Header.Get("Webhook-Signature") != "", true)
	d.b.WriteFile("elsewhere.yaml", strings.ReplaceAll(text, path, "/elsewhere"))
	wantExit(t, d.b.CLI("apply", "elsewhere.yaml"), 1, "put the real one")
	// Only the priority tells the twins apart, so a change of it could be meant for either.
	d.b.WriteFile("unclear.yaml", strings.Replace(text, "priority: 1", "priority: 2", 1))
	wantExit(t, d.b.CLI("apply", "unclear.yaml"), 1, "put the real one")

	d.b.WaitLog("503")
	shown += d.state() + d.do("explain", `{"topic":"q"}`).text + d.do("traffic", "").text + d.do("status", "").text
	shown += d.refused("remove", `{"id":"r5"}`) + d.do("undo", "").text + d.do("remove", `{"id":"r1","discard":true}`).text + d.state()
	if strings.Contains(shown+d.b.Log(), secretMark) || strings.Contains(d.b.Log(), path) {
		t.Errorf("a secret shows in the replies or the log:\n%s\n%s", shown, d.b.Log())
	}
}
