package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestMapSeesTheMessageAndSendsEachResult(t *testing.T) {
	s := startMapSite(t)
	s.rule("copy", "in/{id}", "vars", "--map", `[$topic, $client, $user, $props.k, $id, .]`)
	id := s.rule("copy", "list", "item", "--when", "payload.ok", "--map", `.items[]`)
	sub, device := s.subscriber("vars", "item"), s.Connect(h.Login{ID: "d7", User: "ann"})

	device.MustPublish(h.Message{Topic: "in/9", Payload: "ON", QoS: 1, Props: h.Props{h.User("k", "v"), h.ContentType.Str("text/plain")}})
	got := sub.Receive()
	h.Equal(t, "the message", got.Line(), `vars ["in/9","d7","ann","v","9","ON"]`)
	h.Equal(t, "its content type", got.Props.Text(h.ContentType), "application/json")

	device.Pub("list", `{"ok":true,"items":["a b",18446744073709551617,{"z": null}]}`)
	device.Pub("list", `{"ok":true,"items":[]}`)
	s.wantDrop("filtered", id+" list 1", "gave no result")
	device.Pub("list", `{"ok":false,"items":7}`)
	sub.Want("item a b", "item 18446744073709551617", `item {"z":null}`)
	s.wantAside(id)
}

func TestMappedBindsAndSubscribeRules(t *testing.T) {
	s := startMapSite(t)
	s.rule("bind", "--client", "sensor", "temp", "temp", "--map", toCelsius)
	s.rule("subscribe", "--client", "relay-*", "cmd/{client}", "cmd/{client}", "--map", `if .on then "ON" else "OFF" end`)
	app := s.Connect(h.Login{})
	app.Retain("cmd/relay-1", `{"on":false}`)
	relay, other := s.Connect(h.Login{ID: "relay-1"}).Subscribe(1, "cmd/#"), s.subscriber("cmd/#", "temp")
	app.Pub("cmd/relay-1", `{"on":true}`)
	s.Connect(h.Login{ID: "sensor"}).Pub("temp", oldReading)
	app.Pub("temp", oldReading)
	relay.Want("cmd/relay-1 OFF", "cmd/relay-1 ON")
	other.Want(`cmd/relay-1 {"on":false}`, `cmd/relay-1 {"on":true}`, `temp {"celsius":21.5}`, "temp "+oldReading)
}

func TestTwoMappedCopiesDoNotEcho(t *testing.T) {
	s := startMapSite(t)
	s.rule("copy", "a", "b", "--map", `. + 1`)
	s.rule("copy", "b", "a", "--map", `. - 1`)
	s.rule("copy", "b", "c")
	sub := s.subscriber("#")
	s.Connect(h.Login{}).Pub("a", "1")
	sub.Want("a 1", "b 2", "c 2")
}

func TestMappedPushesAndProxies(t *testing.T) {
	t.Parallel()
	hook, far := egresstest.NewWebhook(t, egresstest.Status(http.StatusOK)), h.Start(t, h.Options{})
	s := mapSite{Broker: h.Start(t, h.Options{Config: remoteSection(far.Address("mqtt"), "5")}), t: t}
	device, there := s.Connect(h.Login{}), far.Connect(h.Login{}).Subscribe(1, "site/#")
	device.Retain("plant/0", `{"t":1}`)
	push := s.rule("push", "batch", hook.URL, "--map", `.[] | `+toCelsius)
	s.rule("proxy", "plant/#", "far", "site/#", "--map", toCelsius)
	device.Pub("batch", `[{"t":10},{"t":20}]`)
	device.Pub("batch", `{"t":30}`)
	device.Pub("plant/1", oldReading)
	wantNext(t, there, `site/0 {"celsius":0.1}`, `site/1 {"celsius":21.5}`)
	h.EqualSlices(t, "the requests", hook.Bodies(2), []string{`{"celsius":1}`, `{"celsius":2}`})

	s.wantAside(push, `batch {"t":30}`)
	s.MustCLI("resend", s.rule("push", "batch", hook.URL, "--map", toCelsius))
	h.Equal(t, "the request after resend", hook.Bodies(3)[2], `{"celsius":3}`)
}

func TestAFailedMessageIsKeptAndResentToThoseWhoMissedIt(t *testing.T) {
	s := startMapSite(t)
	forward := s.renameClimate("--map", toCelsius)
	s.rule("copy", "plant/#", "archive/#")
	s.rule("copy", "old/#", "raw/#")
	reader := func() *h.Client { return s.Connect(h.Login{ID: "reader", Resume: true}) }
	sub := reader().Subscribe(1, "old/#", "plant/#", "archive/#", "raw/#", "$share/g/plant/#")
	s.Connect(h.Login{}).Pub("old/1/temp", `{"t":"215"}`)
	sub.Want(`old/1/temp {"t":"215"}`, `raw/1/temp {"t":"215"}`)
	s.wantDrop("map_failed", "reader plant/1/climate 1", "the map of r1 failed", "cannot divide")
	h.Equal(t, "failures", s.ask("rules").Rules[0].Failures, 1)

	s.Crash()
	sub = reader()
	s.MustCLI("resend", forward)
	s.wantAside(forward, `old/1/temp {"t":"215"}`)
	wantExit(t, s.CLI("remove", forward), 1, "has set aside 1 messages")

	h.Equal(t, "the mended forward", s.renameClimate("--map", `{celsius: (.t | tonumber / 10)}`), forward)
	s.MustCLI("resend", forward)
	s.wantAside(forward)
	const mapped = ` {"celsius":21.5}`
	resent := map[string]int{}
	for _, m := range sub.ReceiveN(3) {
		resent[m.Line()]++
	}
	h.Equal(t, "what was resent", fmt.Sprint(resent), fmt.Sprint(map[string]int{"plant/1/climate" + mapped: 2, "archive/1/climate" + mapped: 1}))
	sub.Want()
	s.MustCLI("remove", forward)
}

func TestEveryKindOfRuleResendsWhatItFailedOn(t *testing.T) {
	s := startMapSite(t)
	sub := s.Connect(h.Login{ID: "c"}).Subscribe(1, "out/#")
	for _, args := range [][]string{
		{"copy", "copy", "out/copy"},
		{"bind", "--client", "c", "bind", "out/bind"},
		{"subscribe", "--client", "c", "subscribe", "out/subscribe"},
	} {
		id, kind := s.rule(append(args, "--map", `error("no")`)...), args[0]
		sub.Pub(kind, "1")
		sub.Want()
		s.wantAside(id, kind+" 1")
		s.MustCLI("resend", s.rule(append(args, "--map", `. + 1`)...))
		sub.Want("out/" + kind + " 2")
	}
}

func TestFailedMessagesAreKeptWithinABound(t *testing.T) {
	const bound = 10_000
	s := startMapSite(t)
	id := s.rule("copy", "in", "out", "--map", `error("no")`)
	device := s.Connect(h.Login{})
	device.PublishAll(h.Numbered(h.Message{Topic: "in", QoS: 1}, 0, bound+5))
	s.wantDrop("queue_full", id+" in 5")
	s.MustCLI("resend", id)
	s.wantDrop("queue_full", id+" in 5")
	wantExit(t, s.CLI("undo", "1"), 1, fmt.Sprint("--discard=", bound))
	s.MustCLI("undo", "1", fmt.Sprint("--discard=", bound))
	s.wantDrop("discarded", fmt.Sprint(" ", bound))
}

func TestKeysAndPayloadLevelsMakeNames(t *testing.T) {
	s := startMapSite(t)
	byKey := s.rule("copy", "tele/{dev}/SENSOR", "home/{dev}/{key}", "--map", ".ENERGY")
	byID := s.rule("copy", "gateway", "{payload.at.id}/state", "--map", ".state")
	sub, device := s.subscriber("home/#", "+/state"), s.Connect(h.Login{})
	device.Retain("tele/plug/SENSOR", `{"ENERGY":{"Power":12,"Phase/1":{"V":230},"a+b":"ON"}}`)
	device.Retain("tele/fan/SENSOR", `{"ENERGY":{"Power":3}}`)
	device.Retain("home/plug/name", "Kettle")
	device.Pub("gateway", `{"at":{"id":"a/#"},"state":"OFF"}`)
	sub.Want(`home/plug/Phase/1 {"V":230}`, "home/plug/Power 12", "home/plug/a%2Bb ON", "home/fan/Power 3", "home/plug/name Kettle", "a%2F%23/state OFF")

	for _, payload := range []string{`{"state":1}`, `{"at":{"id":"$SYS"},"state":1}`} {
		device.Pub("gateway", payload)
	}
	device.Pub("tele/plug/SENSOR", `{"ENERGY":5}`)
	sub.Want()
	s.wantAside(byID, `gateway {"state":1}`, `gateway {"at":{"id":"$SYS"},"state":1}`)
	s.wantAside(byKey, `tele/plug/SENSOR {"ENERGY":5}`)

	s.Crash()
	sub = s.subscriber("home/plug/#")
	h.Equal(t, "retained values", len(sub.Drain()), 4)
	s.Connect(h.Login{}).Retain("tele/plug/SENSOR", "")
	sub.WantUnordered("home/plug/Phase/1 ", "home/plug/Power ", "home/plug/a%2Bb ")
	s.subscriber("home/#").Want("home/fan/Power 3", "home/plug/name Kettle")
}

func TestNamesFromDataNeedThePublishersRight(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic copy\ntopic bind\ntopic out/alice\nuser admin\ntopic #", ""))
	admin, alice := b.Connect(asUser("admin", "boss")).Subscribe(1, "out/#"), b.Connect(asUser("alice", "a"))
	admin.MustControl("copy", `{"from":"copy","to":"out/{key}"}`)
	admin.MustControl("bind", `{"user":"alice","from":"bind","to":"out/{payload.id}","map":".id"}`)
	alice.Pub("copy", `{"alice":1,"bob":2}`)
	alice.Pub("bind", `{"id":"alice"}`)
	wantReason(t, "a bind to another's name", alice.Publish(h.Message{Topic: "bind", Payload: `{"id":"bob"}`, QoS: 1}), 0x87)
	wantNext(t, admin, "out/alice 1", "out/alice alice")
	admin.Pub("out/end", ".")
	wantNext(t, admin, "out/end .")

	wantCommandRefused(t, alice, "bind", `{"to":"out/alice","map":"."}`, "only an operator")
	wantCommandRefused(t, alice, "bind", `{"to":"out/{key}"}`, "only an operator")
	wantCommandRefused(t, alice, "subscribe", `{"topic":"copy","decode":"sparkplug"}`, "only an operator")
}

func TestRulesWithBadProgramsAreRefused(t *testing.T) {
	s := startMapSite(t)
	for args, cause := range map[string]string{
		"copy a b --map {t:.t|":             "map: line 1, column",
		"copy a/{id} b --map $name":         "$id",
		"forward a b --map . --unmap input": "unmap: ",
		"forward a b --unmap .":             "unmap needs map",
		"forward a/+ b/+/{key}":             "only the to of a copy or bind",
		"copy a b --decode protobuf":        "the only decoder is sparkplug",
	} {
		wantExit(t, s.CLI(strings.Fields(args)...), 1, cause)
	}
}
