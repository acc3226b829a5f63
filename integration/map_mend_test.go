package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestPinsAndProgramsOfAForwardChangeApart(t *testing.T) {
	s := startMapSite(t)
	gateway, device := s.Connect(h.Login{ID: "gw"}).Subscribe(1, "#"), s.Connect(h.Login{})
	want := func(line string) {
		t.Helper()
		device.Pub("old/1/temp", oldReading)
		gateway.Want(line)
	}
	id := s.renameClimate("--map", toCelsius, "--unmap", fromCelsius)
	h.Equal(t, "the ID after pinning", s.renameClimate("--moved", "gw"), id)
	want(`plant/1/climate {"celsius":21.5}`)

	s.renameClimate("--map", "{c: .t}", "--unmap", "{t: .c}")
	want(`plant/1/climate {"c":215}`)

	s.renameClimate() // takes away the last pin
	want("old/1/temp " + oldReading)
	device.Pub("plant/1/climate", `{"c":7}`)
	gateway.Want(`old/1/temp {"t":7}`)

	s.Connect(h.Login{}).MustControl("apply", `{"rules":[{"forward":{"from":"old/{id}/temp","to":"plant/{id}/climate","moved":"gw"}}]}`)
	want("plant/1/climate " + oldReading)
}

func TestANameFromDataThatLeadsBackIsCounted(t *testing.T) {
	s := startMapSite(t)
	byKey := s.rule("copy", "home/raw", "home/{key}")
	byField := s.rule("copy", "sensors/up", "sensors/{payload.id}", "--map", ".v")
	sub, device := s.subscriber("#"), s.Connect(h.Login{})
	device.Pub("home/raw", `{"a":1,"raw":2}`)
	device.Pub("sensors/up", `{"id":"up","v":3}`)
	sub.Want(`home/raw {"a":1,"raw":2}`, "home/a 1", `sensors/up {"id":"up","v":3}`)
	s.wantDrop("refused", "home/raw 1", byKey, "never goes back")
	s.wantDrop("refused", "sensors/up 1", byField, "never goes back")
	h.Contains(t, "the explanation", s.print("explain", "home/raw", `{"a":1,"raw":2}`), "home/raw is left out", "never goes back")
	if trial := s.print("copy", "sensors/up", "sensors/{payload.id}", "--map", ".v + 1", "--dry-run"); !strings.Contains(trial, "never goes back") || strings.Contains(trial, "authorized") {
		t.Errorf("the dry run does not say why the result is left out:\n%s", trial)
	}
}

func TestAnIndexInANameFromDataFollowsADot(t *testing.T) {
	s := startMapSite(t)
	h.Contains(t, "the refusal", s.CLI("copy", "in", "out/{payload.a[0].b}").Stderr, "{payload.a.0.b}")
	s.rule("copy", "in", "out/{payload.a.0.b}", "--map", "1")
	sub := s.subscriber("out/#")
	s.Connect(h.Login{}).Pub("in", `{"a":[{"b":"x"}]}`)
	sub.Want("out/x 1")
}

func TestTheReplyToAMendedCopyNamesTheIDToResend(t *testing.T) {
	s := startMapSite(t)
	s.rule("copy", "in", "out", "--map", ".t / 10")
	sub := s.subscriber("out")
	s.Connect(h.Login{}).Pub("in", `{"t":"215"}`)
	h.Contains(t, "the reply", s.print("copy", "in", "out", "--map", ".t | tonumber / 10"), "'vtmq resend r2'")
	s.print("resend", "r2")
	sub.Want("out 21.5")
}
