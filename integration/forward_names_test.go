package integration

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	oldSet, newSet = "zb/0x02/set", "zb/hall/set"
	hallForward    = `{"from":"zb/0x02/#","to":"zb/hall/#"}`
)

// wideClient connects with a clean session and subscribes to the whole subtree.
func (d *operatorAPI) wideClient(id string) *h.Client {
	d.t.Helper()
	return d.b.Connect(h.Login{Version: h.V311, ID: id}).Subscribe(1, "zb/#")
}

// wantNames sends a command under each name, and compares the names that some clients get them under.
func (d *operatorAPI) wantNames(want map[*h.Client][2]string) {
	d.t.Helper()
	app := d.b.Connect(h.Login{ID: "app"})
	defer app.Disconnect()
	app.Pub(oldSet, "1")
	app.Pub(newSet, "2")
	for c, names := range want {
		c.Want(names[0]+" 1", names[1]+" 2")
	}
}

var getsOld, getsNew, getsPublishers = [2]string{oldSet, oldSet}, [2]string{newSet, newSet}, [2]string{oldSet, newSet}

func (d *operatorAPI) wantOldNameClients(id string, want ...string) {
	d.t.Helper()
	h.EqualSlices(d.t, "old_name_clients", d.rule(id).OldNameClients, want)
}

func TestAGatewayKeepsTheOldNameThatItsWideFilterHad(t *testing.T) {
	eachOperatorAPI(t, h.Options{}, func(t *testing.T, d *operatorAPI) {
		gateway, nameless := d.wideClient("gateway"), d.b.Connect(h.Login{Version: h.V311}).Subscribe(1, "#")
		h.Contains(t, "the dry run", d.do("forward", withField(hallForward, `"dry_run":true`)).text,
			`{"client":"gateway","filter":"zb/#","rule":"r1","gets":"zb/0x02/#","reason":"held_filter"}`)
		d.do("forward", hallForward)
		late := d.wideClient("late")
		d.wantNames(map[*h.Client][2]string{gateway: getsOld, nameless: getsOld, late: getsPublishers})
		h.Contains(t, "the explanation", d.do("explain", `{"client":"app","topic":"zb/hall/set"}`).text,
			"gateway gets the name zb/0x02/set, since it held its filter when the forward was made",
			"late gets the name zb/hall/set, which the publisher used")

		d.b.Crash()
		d.wantOldNameClients("r1", "gateway")
		gateway = d.wideClient("gateway")
		gateway.Pub("zb/hall/state", "a holder stays one")
		gateway.Want("zb/0x02/state a holder stays one")
		d.wantNames(map[*h.Client][2]string{gateway: getsOld, d.wideClient("late"): getsPublishers})

		d.do("kick", `{"client":"gateway"}`)
		d.wantOldNameClients("r1")
		d.wantNames(map[*h.Client][2]string{d.wideClient("gateway"): getsPublishers})
	})
}

func TestAWideSubscriberGetsTheOldNameWhileItPublishesUnderIt(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("forward", hallForward)
	for _, id := range []string{"", "gateway"} {
		gateway, app := d.wideClient(id), d.b.Connect(h.Login{ID: "app"})
		for _, step := range [][2]string{{"zb/other", newSet}, {"zb/0x02/state", oldSet}, {"zb/hall/online", newSet}, {"zb/0x02/state", oldSet}, {"zb/hall/online", newSet}, {"zb/0x02/state", oldSet}} {
			gateway.Pub(step[0], "report")
			gateway.Receive()
			app.Pub(newSet, "on")
			gateway.Want(step[1] + " on")
		}
	}
	d.b.Restart()
	d.wantOldNameClients("r1", "(no client ID)", "gateway")
	d.wantNames(map[*h.Client][2]string{d.wideClient("gateway"): getsOld, d.wideClient(""): getsPublishers})
}

func TestARetainedValueComesUnderTheNameThatItWasPublishedUnder(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.wideClient("gateway")
	device := d.b.Connect(h.Login{})
	device.Retain("zb/0x02/a", "1")
	d.do("forward", hallForward)
	device.Retain("zb/hall/b", "2")
	d.wideClient("late").Want("zb/0x02/a 1", "zb/hall/b 2")
	d.wideClient("gateway").Want("zb/0x02/a 1", "zb/0x02/b 2")
}

func TestAGroupsBacklogKeepsTheNamesThatWerePublishedTo(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("forward", hallForward)
	d.do("split", `{"topic":"zb/#","weights":{"member":1}}`)
	member, sharer := park(d.b, h.V5, "member", 1, "zb/#"), park(d.b, h.V5, "sharer", 1, "$share/g/zb/#")
	d.wantNames(nil)
	for _, login := range []h.Login{member, sharer} {
		h.EqualSlices(t, "the backlog of "+login.ID, h.Lines(d.b.Connect(login).ReceiveN(2)), []string{oldSet + " 1", newSet + " 2"})
	}
}

func TestPinsChooseTheNameAndChangeNothingElse(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	gateway, logger := d.wideClient("gateway"), d.wideClient("logger")
	d.b.MustCLI("forward", "zb/0x02/#", "zb/hall/#", "--keep", "kept-*", "--keep", "other", "--moved", "logger")
	kept := d.wideClient("kept-1")
	d.wantNames(map[*h.Client][2]string{gateway: getsOld, logger: getsNew, kept: getsOld})
	d.wantOldNameClients("r1", "gateway", "kept-1")
	h.Contains(t, "the rules", d.b.MustCLI("rules", "--yaml"), `keep: ["kept-*", "other"], moved: "logger"`)

	h.Contains(t, "the dry run", d.b.MustCLI("forward", "zb/0x02/#", "zb/hall/#", "--moved", "gateway", "--dry-run"),
		"gateway (zb/#) gets zb/hall/#, since it is listed in moved", "logger (zb/#) gets zb/0x02/#, since it held", "kept-1 (zb/#) gets the name that each publisher uses")
	h.Equal(t, "the ID", d.do("forward", withField(hallForward, `"moved":"gateway"`)).ID, "r1")
	d.wantNames(map[*h.Client][2]string{gateway: getsNew, logger: getsOld, kept: getsPublishers})
	h.Equal(t, "the count", d.rule("r1").Messages, 4)
	d.refused("undo", `{"change":1}`, "change 2")

	d.do("undo", "")
	d.b.Crash()
	d.wantOldNameClients("r1", "gateway")
	d.wantNames(map[*h.Client][2]string{d.wideClient("gateway"): getsOld, d.wideClient("logger"): getsNew, d.wideClient("kept-2"): getsOld})
	d.do("undo", "")
	d.wantRules()
}

func TestRemovingAForwardNamesWhoItCutsOff(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	began := time.Now()
	d.wideClient("gateway").Disconnect()
	d.wideClient("gateway")
	d.do("forward", hallForward)
	d.b.Connect(h.Login{ID: "meter"}).Pub("zb/0x02/kwh", "7")
	var listed struct {
		Rules []struct {
			Seen map[string]time.Time `json:"old_name_seen"`
		}
	}
	if err := json.Unmarshal([]byte(d.do("rules", "").text), &listed); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{"gateway", "meter"} {
		h.Equal(t, id+" was seen during the test", listed.Rules[0].Seen[id].After(began), true)
	}
	h.Contains(t, "the rules", d.b.MustCLI("rules"), "old name used by gateway, meter; last seen: gateway now, meter ")
	h.Contains(t, "the removal", d.b.MustCLI("remove", "r1"), "cuts off", "gateway, meter")
	d.b.Restart()
	d.do("undo", "")
	d.wantOldNameClients("r1", "gateway", "meter")
}

func TestAnotherToTakesAlongWhatTheFirstOneGot(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	device, gateway := d.b.Connect(h.Login{ID: "device"}), d.b.Connect(h.Login{ID: "gateway"}).Subscribe(1, "zb/+/set")
	device.Retain("zv/hall/own", "its own")
	device.Retain("zv/hall/both", "lost to the old name")
	device.Retain("zb/0x02/both", "won")
	d.do("describe", `{"topic":"zv/hall/own","description":"there before"}`)
	d.do("describe", `{"topic":"zb/0x02/both","description":"said before"}`)
	d.forward("zb/0x02/#", "zv/hall/#")
	device.Retain("zb/0x02/later", "sent later")
	d.do("describe", `{"topic":"zb/0x02/later","description":"said later"}`)

	want := func(target string) {
		t.Helper()
		d.b.Connect(h.Login{}).Subscribe(1, target+"/both", target+"/later").Want(target+"/both won", target+"/later sent later")
		said := map[string]string{}
		var listed struct {
			Topics []struct{ Topic, Description string }
		}
		if err := json.Unmarshal([]byte(d.do("topics", "").text), &listed); err != nil {
			t.Fatal(err)
		}
		for _, topic := range listed.Topics {
			if topic.Description != "" {
				said[topic.Description] += topic.Topic
			}
		}
		h.Equal(t, "the descriptions", strings.Join([]string{said["there before"], said["said before"], said["said later"]}, " "),
			"zv/hall/own "+target+"/both "+target+"/later")
	}
	h.Contains(t, "the dry run", d.b.MustCLI("forward", "zb/0x02/#", "zb/hall/#", "--dry-run"), "zv/hall/later -> zb/hall/later moves", "zv/hall/both comes back")
	id := d.do("forward", hallForward).ID
	want("zb/hall")
	d.b.Connect(h.Login{}).Subscribe(1, "zv/#").Want("zv/hall/own its own", "zv/hall/both lost to the old name")
	d.wantOldNameClients(id, "device", "gateway")
	device.Pub(newSet, "on")
	gateway.Want(oldSet + " on")

	d.b.Crash()
	want("zb/hall")
	d.do("undo", "")
	want("zv/hall")
}

func TestARenameUnderAMosquittoBridgeBreaksNobodyBehindIt(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	gateway := d.b.StartBridge("site", "topic # both 1").Connect(h.Login{ID: "gateway"}).Subscribe(1, oldSet)
	oldApp, newApp := d.b.Connect(h.Login{ID: "old"}).Subscribe(1, "zb/0x02/state"), d.b.Connect(h.Login{ID: "new"}).Subscribe(1, "zb/hall/state")
	d.do("forward", hallForward)
	d.wantOldNameClients("r1", "old", "site")
	oldApp.Pub(oldSet, "1")
	newApp.Pub(newSet, "2")
	h.EqualSlices(t, "the commands", h.Lines(gateway.ReceiveN(2)), []string{oldSet + " 1", oldSet + " 2"})
	gateway.Pub("zb/0x02/state", "on")
	h.Equal(t, "the old app's state", oldApp.Receive().Line(), "zb/0x02/state on")
	h.Equal(t, "the new app's state", newApp.Receive().Line(), "zb/hall/state on")
}

func TestUndoBringsBackTheValuesThatLostAClash(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	device := d.b.Connect(h.Login{})
	for _, name := range []string{"old/a", "new/a", "new/b", "old/b", "old/cleared", "new/cleared", "old/again", "new/again"} {
		device.Retain(name, "was "+name)
	}
	d.forward("old/#", "new/#")
	device.Retain("new/cleared", "")
	device.Retain("old/again", "replaced")
	device.Retain("new/again", "the latest")
	d.wantRetained("new/a was new/a", "new/again the latest", "old/b was old/b")
	d.b.Crash()
	d.do("remove", `{"id":"r1"}`)
	d.do("undo", "")
	d.do("undo", "")
	all := []string{"new/a was new/a", "new/again the latest", "new/b was new/b", "old/a was old/a", "old/b was old/b"}
	d.wantRetained(all...)
	d.b.Crash()
	d.wantRetained(all...)
}

func TestADryRunCountsEveryClash(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	var values []h.Message
	var items []string
	for _, m := range h.Numbered(h.Message{QoS: 1, Retain: true}, 1, 1201) {
		for _, root := range []string{"a/", "b/"} {
			if m.Topic = root + m.Payload; root == "a/" || m.Number() > 1000 {
				values = append(values, m)
			}
			if root == "a/" || m.Number() > 1050 {
				items = append(items, `{"forward":{"from":"`+m.Topic+`","to":"c/`+m.Payload+`"}}`)
			}
		}
	}
	d.b.Connect(h.Login{}).PublishAll(values)
	h.Contains(t, "one forward", d.do("forward", `{"from":"a/#","to":"b/#","dry_run":true}`).text, `"retained_count":1200`, `"retained_clashes":200`, `"retained":[{"topic":"a/10`)
	h.Contains(t, "many that merge", d.do("apply", withField(asItems(items...), `"dry_run":true`)).text, `"retained_count":1350`, `"retained_clashes":150`)
}
