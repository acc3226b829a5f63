package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// state is all that explain and dry runs must leave as it was.
func (d *operatorAPI) state() string {
	d.t.Helper()
	return d.do("rules", "").text + d.do("history", "").text + d.do("topics", "").text + d.do("tree", "").text +
		d.do("drops", "").text + d.do("clients", "").text
}

func TestExplainLeavesNoTrace(t *testing.T) {
	t.Parallel()
	far, hook := h.Start(t, h.Options{}), egresstest.NewWebhook(t, egresstest.Status(http.StatusOK))
	d := startOperatorAPI(t, h.Options{Config: remoteSection(far.Address("mqtt"), "5")})
	remote, plain := far.Connect(h.Login{}).Subscribe(1, "far/#"), d.b.Connect(h.Login{ID: "plain"}).Subscribe(1, "old/#", "$match")
	workers := []*h.Client{
		d.b.Connect(h.Login{ID: "w1"}).Subscribe(1, "new/#", "$share/g/side/#"),
		d.b.Connect(h.Login{ID: "w2"}).Subscribe(1, "new/#", "$share/g/side/#"),
	}
	d.do("apply", asItems(`{"forward":{"from":"old/#","to":"new/#"}}`, `{"copy":{"from":"new/#","to":["far/#","side/#"]}}`,
		`{"copy":{"from":"new/#","to":"never/#","when":"payload.a.b > 1"}}`, `{"proxy":{"from":"far/#","remote":"far"}}`,
		`{"split":{"topic":"new/#","weights":{"w1":1,"w2":1}}}`, fmt.Sprintf(`{"push":{"topic":"new/#","url":%q}}`, hook.URL),
		`{"bind":{"client":"picky","to":"x/#","when":"retain"}}`))

	before := d.state()
	first := d.do("explain", `{"client":"d7","topic":"old/t","payload":"dry","retain":true}`)
	for _, request := range []string{
		`{"client":"d7","topic":"old/t","payload":"dry"}`, `{"client":"d7","topic":"old/t","payload":"dry","qos":0}`,
		`{"client":"d7","topic":"$me/violin"}`, `{"topic":"$auto","payload":"walrus herd"}`, `{"client":"d7","topic":"$me"}`,
		`{"client":"d7","topic":"$match","payload":"walrus herd"}`, `{"client":"picky","topic":"$me/t"}`,
		`{"topic":"nobody/listens"}`, `{"topic":"$SYS/x"}`, `{"topic":"$ctrl/forward","payload":{"from":"a","to":"b"}}`,
	} {
		d.do("explain", request)
	}
	h.Equal(t, "the state", d.state(), before)
	h.Equal(t, "the answer, again", d.do("explain", `{"client":"d7","topic":"old/t","payload":"dry","retain":true}`).text, first.text)
	d.wantRetained()

	plain.Pub("$match", "walrus herd")
	d.b.Connect(h.Login{ID: "d7"}).Pub("old/t", "real")
	plain.Want("old/t real")
	workers[0].WantUnordered("new/t real", "side/t real")
	workers[1].Want()
	h.Equal(t, "the remote's first message", remote.Receive().Payload, "real")
	h.EqualSlices(t, "the webhook's messages", hook.Bodies(1), []string{"real"})
}

func TestExplainTakesTwoTurnsOfAGroupThatAMessageReachesTwice(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.b.Connect(h.Login{ID: "w1"}).Subscribe(1, "$share/g/#")
	d.b.Connect(h.Login{ID: "w2"}).Subscribe(1, "$share/g/#")
	d.do("copy", `{"from":"a","to":"b"}`)
	h.Equal(t, "a $share group", fmt.Sprint(d.do("explain", `{"topic":"a"}`).Deliveries), "[{w1 a false} {w2 b false}]")
	d.do("split", `{"topic":"#","weights":{"w1":1,"w2":1}}`)
	h.Equal(t, "a split", fmt.Sprint(d.do("explain", `{"topic":"a"}`).Deliveries), "[{w1 a false} {w2 b false}]")
}

func TestExplainNamesRulesConditionsAndACLLines(t *testing.T) {
	eachOperatorAPI(t, withAuth("user alice\ntopic plant/#\n\nuser bob\ntopic read other/#\n", ""), func(t *testing.T, d *operatorAPI) {
		d.b.Connect(resumeAsUser("alice", "phone")).Subscribe(1, "plant/#").Disconnect()
		d.b.Connect(asUser("bob", "nosy")).Subscribe(1, "#")
		d.b.Connect(asUser("alice", "d7"))
		d.do("bind", `{"client":"d*","to":"plant/{client}/#"}`)
		d.do("bind", `{"client":"d7","to":"plant/hot/#","when":"payload.temp > 30"}`)

		reply := d.do("explain", `{"client":"d7","topic":"$me/t","payload":{"temp":21}}`)
		h.EqualSlices(t, "the topics", reply.topicNames(t), []string{"plant/d7/t"})
		h.Equal(t, "the deliveries", fmt.Sprint(reply.Deliveries), "[{phone plant/d7/t true}]")
		h.Contains(t, "the steps", reply.text, "r2 when payload.temp > 30: false", "takes $me/t to plant/d7/t", "topic plant/#", "nosy is passed over", "when it returns")
		h.Contains(t, "a hot one", d.do("explain", `{"client":"d7","topic":"$me/t","payload":{"temp":31}}`).text, `"topics":["plant/hot/t"]`, "another rule wins")
		h.Contains(t, "QoS 0", d.do("explain", `{"client":"d7","topic":"$me/t","qos":0}`).text, `"deliveries":[]`, "QoS 0 does not wait")
		h.Contains(t, "another user", d.do("explain", `{"client":"d8","user":"bob","topic":"$me/t"}`).text, `"topics":[]`, "refused: bound by r1")
	})
}

func TestDryRunsChangeNothing(t *testing.T) {
	line := egresstest.NewRelay(t)
	eachOperatorAPI(t, h.Options{Config: remoteSection(line.Address, "5")}, func(t *testing.T, d *operatorAPI) {
		c := d.b.Connect(h.Login{ID: "app"}).Subscribe(1, "$me/#")
		d.forward("old/#", "new/#")
		d.do("push", fmt.Sprintf(`{"topic":"p/#","url":%q}`, unreachableWebhook(line.Address)))
		d.do("describe", `{"topic":"known","description":"a topic"}`)
		c.Retain("old/t", "v")
		var many []string
		for i := range 600 {
			many = append(many, fmt.Sprintf(`{"forward":{"from":"new/%d","to":"newer/%[1]d"}}`, i))
		}

		before := d.state()
		for _, call := range [][2]string{
			{"forward", `{"from":"new/#","to":"newer/#"}`}, {"forward", `{"from":"old/#","to":"new/#"}`}, {"copy", `{"from":"new/#","to":"c/#"}`},
			{"bind", `{"client":"app","to":"b/#"}`}, {"subscribe", `{"client":"app","topic":"new/#"}`}, {"subscribe", `{"client":"app","about":"walrus herds"}`},
			{"split", `{"topic":"new/#","weights":{"app":1}}`}, {"push", fmt.Sprintf(`{"about":"violins","url":%q}`, unreachableWebhook(line.Address))},
			{"proxy", `{"from":"new/#","remote":"far"}`}, {"remove", `{"id":"r1"}`}, {"remove", `{"id":"r2","discard":true}`},
			{"undo", `{"change":1}`}, {"undo", `{"change":3}`}, {"kick", `{"client":"app"}`}, {"resend", `{"id":"r2"}`}, {"aside", `{"id":"r2","discard":true}`},
			{"describe", `{"topic":"fresh","open":true}`}, {"describe", `{"topic":"known","forget":true}`},
			{"apply", asItems(`{"remove":{"id":"r1"}}`, many[0])}, {"apply", asItems(many[:20]...)}, {"apply", asItems(many...)},
		} {
			if reply := d.do(call[0], withField(call[1], `"dry_run":true`)); !reply.DryRun || reply.Change != 0 || reply.ID != "" || *reply.Revision != 3 {
				t.Errorf("%s: %.300s", call[0], reply.text)
			}
		}
		d.refused("forward", `{"from":"new/#","to":"old/#","dry_run":true}`, "loop")
		h.Equal(t, "the state", d.state(), before)
		c.Want()
		d.wantRetained("old/t v")
		next := d.forward("x", "y")
		h.Equal(t, "the next rule and change", fmt.Sprint(next.ID, " ", next.Change), "r3 4")
	})
}

func TestDryRunShowsWhatItTouches(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, withAuth("user alice\ntopic old/#\n\nuser bob\ntopic read new/#\n", ""))
	d.b.Connect(resumeAsUser("alice", "phone")).Subscribe(1, "old/#").Disconnect()
	device := d.b.Connect(asUser("alice", "d7"))
	device.Retain("old/t", "v")
	preview := func(command, request string) previewView {
		return d.do(command, withField(request, `"dry_run":true`)).Preview
	}

	// A longer list is tried on a copy of the rules, and must come to the same.
	const rename = `{"forward":{"from":"old/#","to":"new/#"}}`
	for _, times := range []int{1, 20} {
		p := preview("apply", asItems(strings.Repeat(rename+",", times-1)+rename))
		h.Equal(t, "the preview", fmt.Sprint(p.AddedCount, p.Clients, p.Queues, p.Retained, p.Warnings), "1 [phone] [{phone 1}] [{old/t new/t moves}] []")
		h.Contains(t, "the access", strings.Join(p.Access, "\n"), "the user bob would read through new/# what is published on old/#")
	}
	for _, call := range [][2]string{
		{"forward", `{"from":"a/#","to":"b/#"}`}, {"copy", `{"from":"#","to":"archive/#"}`}, {"bind", `{"client":"d7","to":"nowhere/#"}`},
		{"subscribe", `{"client":"d7","topic":"old/#"}`}, {"split", `{"topic":"old/#","weights":{"absent":1}}`},
	} {
		h.Contains(t, "the warnings of "+call[0], fmt.Sprint(preview(call[0], call[1]).Warnings), "nobody would receive")
	}
	h.Contains(t, "a bind", fmt.Sprint(preview("bind", `{"client":"d7","to":"nowhere/#"}`).Access), "d7 may not write to nowhere/#")
	h.Contains(t, "a kick", fmt.Sprint(preview("kick", `{"client":"phone"}`).Warnings), "the queue of phone would be deleted: 1")

	d.forward("old/#", "new/#")
	p := preview("undo", `{"change":1}`)
	h.Equal(t, "what an undo returns", fmt.Sprint(p.Retained), "[{new/t old/t returns}]")
	h.Contains(t, "its warnings", fmt.Sprint(p.Warnings), "clients still use it: 1, such as phone")
	h.Equal(t, "what a removal returns", len(preview("remove", `{"id":"r1"}`).Retained), 0)
}
