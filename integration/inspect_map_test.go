package integration

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// words has the CLI's output with its columns one space apart.
func words(output string) string { return strings.Join(strings.Fields(output), " ") }

func TestADryRunOfApplyOrUndoShowsBeforeAndAfter(t *testing.T) {
	eachOperatorAPI(t, h.Options{}, func(t *testing.T, d *operatorAPI) {
		d.b.Connect(h.Login{}).Retain("old/7", `{"t":215}`)
		const sample = `"before":{"size":9,"payload":"{\"t\":215}"},"outcome":"mapped","after":[{"topic":"new/7","size":16,"payload":"{\"celsius\":21.5}"}]`
		const oneWay = "what is published on new/+ is not delivered under old/+"
		request := asItems(fmt.Sprintf(`{"forward":{"from":"old/+","to":"new/+","map":%q}}`, toCelsius))
		h.Contains(t, "the dry run of apply", d.do("apply", withField(request, `"dry_run":true`)).text, sample, oneWay)
		h.Contains(t, "the note of apply", d.do("apply", request).Note, oneWay)
		d.do("remove", `{"id":"r1"}`)
		h.Contains(t, "the dry run of undo", d.do("undo", `{"dry_run":true}`).text, sample, oneWay)
	})
}

func TestTheCLIShowsAMappedForwardFromItsDryRunToItsRemoval(t *testing.T) {
	s := startMapSite(t)
	shows := func(command string, parts ...string) {
		t.Helper()
		h.Contains(t, command, words(s.MustCLI(strings.Fields(command)...)), parts...)
	}
	device, dashboard := s.Connect(h.Login{ID: "device"}), s.Connect(h.Login{ID: "dashboard"}).Subscribe(1, "old/+/temp")
	device.Retain("old/1/temp", `{"t":215,"rssi":-70}`)
	device.Retain("old/2/temp", "\xff\x1b[2J")
	shows("forward old/{id}/temp plant/{id}/climate --map {celsius:(.t/10)} --unmap {t:(.celsius*10)} --dry-run",
		"2 messages, 1 failed", "retained old/2/temp base64:/xtbMko= map_failed the map of r1 failed: expected an object",
		`becomes plant/1/climate {"celsius":21.5} back unmap does not give the original back: {"t":215}`)
	shows("forward old/{id}/temp plant/{id}/climate --map {celsius:(.t/10)}", "is not delivered under old/{id}/temp")
	shows("tree plant/1", `plant/1/climate no {"celsius":21.5}`)
	shows("tree plant/2", "(the map of r1 failed")

	s.Connect(h.Login{ID: "app"}).Subscribe(1, "plant/3/climate")
	device.Pub("old/3/temp", `"offline"`)
	device.Pub("plant/4/climate", `{"celsius":1}`)
	dashboard.Drain()
	shows("drops", `app plant/3/climate map_failed 1 r1 the map of r1 failed: expected an object but got: string ("offline")`, "no_unmap 1 r1 r1 has no unmap")
	shows("rules --search CELSIUS", "1 failed", "1 set aside")
	shows("status", "1 queued", "WARNING the rule r1 has set messages aside: 1", "vtmq resend r1")
	shows("remove r1 --dry-run", "set aside by r1 (1) must be resent or discarded first", "old/2/temp stays under the old name as it is",
		"old/1/temp -> plant/1/climate is stored in the shape of that name")
	shows("undo --discard --dry-run", "set aside by r1 (1) is deleted", "plant/1/climate -> old/1/temp returns with the bytes that were published")
	unmapped := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(unmapped, []byte(`- forward: {from: "old/{id}/temp", to: "plant/{id}/climate"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	shows("apply "+unmapped+" --dry-run", "no program for resend to try", "would have no map")
	if log := s.Log(); strings.Contains(log, `offline`) {
		t.Errorf("the log quotes a payload:\n%s", log)
	}
}

func TestOperatorsSeeOnlyThePayloadsThatTheyMayRead(t *testing.T) {
	t.Parallel()
	options := withAuth("user bob\ntopic #\n\nuser alice\ntopic open/#\n", "")
	options.Config = strings.Replace(options.Config, "[admin]", "[admin, alice]", 1)
	admin := startOperatorAPI(t, options)
	alice := &operatorAPI{t: t, b: admin.b, login: asUser("alice", "alice")}
	admin.do("copy", `{"from":"private/+","to":"copied/+","map":".a"}`)
	admin.do("bind", `{"user":"bob","from":"$me/+","to":"private/+","map":".a"}`)
	bob := admin.b.Connect(asUser("bob", "bob"))
	bob.Retain("private/1", "secret")
	bob.Pub("$me/2", "secret")
	bob.Pub("open/1", "public")
	for _, ask := range [][2]string{
		{"drops", ""}, {"aside", `{"id":"r1"}`}, {"aside", `{"id":"r2"}`}, {"tree", `{"topic":"private"}`},
		{"copy", `{"from":"#","to":"x/#","map":".b","dry_run":true}`}, {"bind", `{"user":"bob","from":"$me/+","to":"open/+","map":".b","dry_run":true}`},
	} {
		h.Contains(t, "what admin is told by "+ask[0], admin.do(ask[0], ask[1]).text, "secret")
		if text := alice.do(ask[0], ask[1]).text; strings.Contains(text, "secret") {
			t.Errorf("alice is told by %s: %s", ask[0], text)
		}
	}
	h.Contains(t, "alice's dry run", alice.do("copy", `{"from":"#","to":"x/#","map":".b","dry_run":true}`).text, "public", `"hidden":1`)
}

func TestExplainShowsThePayloadAtEachStepAndCountsNothing(t *testing.T) {
	s := startMapSite(t)
	s.renameClimate("--map", toCelsius, "--unmap", fromCelsius)
	s.rule("copy", "plant/{id}/climate", "home/{id}/{key}", "--when", "payload.celsius > 0")
	s.rule("subscribe", "--client", "lamp", "home/+/celsius", "$me/on", "--map", ".on")
	s.Connect(h.Login{ID: "lamp"}).Subscribe(1, "$me/#")
	s.Connect(h.Login{ID: "old"}).Subscribe(1, "old/#")
	s.Connect(h.Login{ID: "worker"}).Subscribe(1, "$share/g/plant/#")
	before := s.MustCLI("rules")
	h.Equal(t, "the explanation", s.MustCLI("explain", "old/7/temp", `{"t":215}`), `some client publishes to old/7/temp
└─ topic plant/7/climate
   ├─ r1 (forward old/{id}/temp to plant/{id}/climate; map {celsius: (.t / 10)}; unmap {t: (.celsius * 10 | round)}) takes old/7/temp to plant/7/climate
   ├─ r1 map gives: {"celsius":21.5}
   ├─ r2 when payload.celsius > 0: true
   ├─ r2 (copy plant/{id}/climate to home/{id}/{key} when payload.celsius > 0) takes plant/7/climate to home/7/celsius: 21.5
   │  └─ topic home/7/celsius
   │     ├─ the map of r3 failed: expected an object but got: number (21.5)
   │     ├─ lamp is passed over: r3 has failed on the message
   │     └─ r3 sets it aside: 21.5
   ├─ r1 (forward old/{id}/temp to plant/{id}/climate; map {celsius: (.t / 10)}; unmap {t: (.celsius * 10 | round)}) keeps the old name old/7/temp alive
   ├─ old gets it as old/7/temp at QoS 1: {"t":215}
   ├─ $share/g/plant/# picks worker, whose turn is next
   └─ worker gets it as plant/7/climate at QoS 1: {"celsius":21.5}
`)
	h.Contains(t, "the explanation of a binary payload", s.MustCLI("explain", "old/7/temp", "--payload-base64", base64.StdEncoding.EncodeToString([]byte{0xff})),
		"the map of r1 failed", "old gets it as old/7/temp at QoS 1: base64:/w==", "r1 sets it aside")
	h.Equal(t, "the rules", s.MustCLI("rules"), before)
	s.rule("copy", "home/+/celsius", "kelvin/+", "--map", ". + 273")
	h.Contains(t, "a copy of a copy", words(s.MustCLI("explain", "old/7/temp", `{"t":200}`)), "r4 map gives: 293 │ ├─ r4 (copy", "to kelvin/7: 293")
	h.Equal(t, "the drops", s.MustCLI("drops"), "no drops\n")
	h.Contains(t, "a dry run", s.MustCLI("copy", "old/#", "x/#", "--map", ".", "--dry-run"), "no retained value or recent message")
}

func TestProgramsSurviveTheConfigFileAndRulesYAML(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Env: []string{"UNIT=C", "id=wrong"}, Config: `rules:
  - copy:
      from: "a/{id}"
      to: "b/{id}"
      map: |
        # a comment: with a colon
        {id: $id, unit: "${UNIT}",
         text: "$${kept} \(.t)\t\"é\"", far: "past the sixty characters of a summary"}
`})
	other := h.Start(t, h.Options{})
	listed := b.MustCLI("rules", "--yaml")
	other.WriteFile("rules.yaml", listed)
	other.MustCLI("apply", other.Path("rules.yaml"))
	h.Equal(t, "the rules after a round trip", other.MustCLI("rules", "--yaml"), listed)
	for _, b := range []*h.Broker{b, other} {
		c := b.Connect(h.Login{}).Subscribe(1, "b/#")
		b.Connect(h.Login{}).Pub("a/7", `{"t":1}`)
		c.Want(`b/7 {"far":"past the sixty characters of a summary","id":"7","text":"${kept} 1\t\"é\"","unit":"C"}`)
		h.Contains(t, "a search of the history", b.MustCLI("history", "--search", "sixty"), "copy a/{id} to b/{id}; map # a comment")
	}
}

func TestTrafficShowsMappedBindsAndCopiesFromTheirSource(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("bind", `{"client":"plug","from":"$me","to":"tele","map":".ENERGY"}`)
	d.do("copy", `{"from":"tele","to":"home/{key}"}`)
	d.b.Connect(h.Login{ID: "app"}).Subscribe(0, "home/#")
	keepPublishing(t, d.b.Connect(h.Login{ID: "plug"}), h.Message{Topic: "$me", Payload: `{"ENERGY":{"power":12}}`})
	h.Eventually(t, "the traffic to be measured", func() bool { return strings.Contains(d.do("traffic", "").text, `"kind":"deliver"`) })
	h.Contains(t, "the publisher's traffic", words(d.b.MustCLI("traffic", "--client", "plug")),
		"publisher plug topic tele bind r1", "topic tele topic home/power copy r2", "topic home/power subscriber app deliver")
}
