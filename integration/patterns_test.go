package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestAForwardRenamesPartOfALevelAcrossACrashUntilUndo(t *testing.T) {
	s := startMapSite(t)
	device := s.Connect(h.Login{})
	device.Retain("tele/tasmota_1/SENSOR", "kept")
	device.Retain("tele/shelly_1/SENSOR", "other")
	s.Connect(h.Login{ID: "on-shelly"}).Subscribe(1, "tele/shelly_2/SENSOR")
	s.Connect(h.Login{ID: "on-tasmota"}).Subscribe(1, "tele/tasmota_2/SENSOR")
	rename := []string{"forward", "tele/tasmota_{id}/SENSOR", "plug/{id}/state"}
	if out := s.MustCLI(append(rename, "--dry-run")...); !strings.Contains(out, "on-tasmota") || strings.Contains(out, "shelly") {
		t.Errorf("the dry run should name only the Tasmota's subscriber and value:\n%s", out)
	}
	s.rule(rename...)
	s.Crash()

	onOld, onNew, device := s.subscriber("tele/+/SENSOR"), s.subscriber("plug/#"), s.Connect(h.Login{})
	onOld.WantUnordered("tele/shelly_1/SENSOR other", "tele/tasmota_1/SENSOR kept")
	onNew.Want("plug/1/state kept")
	device.Pub("tele/tasmota_2/SENSOR", "old")
	device.Pub("plug/3/state", "new")
	device.Pub("tele/shelly_2/SENSOR", "other")
	onOld.Want("tele/tasmota_2/SENSOR old", "tele/tasmota_3/SENSOR new", "tele/shelly_2/SENSOR other")
	onNew.Want("plug/2/state old", "plug/3/state new")

	s.MustCLI("undo")
	s.subscriber("#").WantUnordered("tele/shelly_1/SENSOR other", "tele/tasmota_1/SENSOR kept")
}

func TestPartsOfLevelsInProgramsAndNamesFromData(t *testing.T) {
	s := startMapSite(t)
	s.rule("copy", "tele/tasmota_{id}", "{{home}}/{payload.room}_room/m_{key}", "--map", "{id: $id, w}")
	home, device := s.subscriber("{home}/#"), s.Connect(h.Login{})
	device.Retain("tele/tasmota_7", `{"room":"a/b","w":5}`)
	device.Pub("tele/shelly_7", `{"room":"c","w":6}`)
	home.WantUnordered("{home}/a%2Fb_room/m_id 7", "{home}/a%2Fb_room/m_w 5")

	device.Retain("tele/tasmota_7", "")
	s.subscriber("#").Want()
}

func TestAProxyMovesOnlyTheTopicsWhoseLevelFits(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		s.reconnect()
		far, here := s.connectFar(), s.b.Connect(h.Login{})
		far.Retain("site/lamp_0", "not ours")
		far.Retain("site/plug_0", "ours")
		here.Retain("tele/shelly_0", "stays")
		device, there := s.b.Connect(h.Login{}).Subscribe(1, "tele/+"), s.connectFar().Subscribe(1, "site/plug_1", "site/shelly_1")
		wantNext(t, device, "tele/shelly_0 stays")
		id := s.make("proxy", "tele/tasmota_{id}", "far", "site/plug_{id}")
		wantNext(t, device, "tele/tasmota_0 ours")

		here.Pub("tele/shelly_1", "local")
		wantNext(t, device, "tele/shelly_1 local")
		here.Pub("tele/tasmota_1", "out")
		wantNext(t, there, "site/plug_1 out")
		wantNext(t, device, "tele/tasmota_1 out")
		far.Pub("site/lamp_2", "not ours")
		far.Pub("site/plug_2", "in")
		wantNext(t, device, "tele/tasmota_2 in")
		s.counts(id, outboundCounts{Delivered: 1})
		waitRetained(t, s.b, "#", "tele/shelly_0 stays", "tele/tasmota_0 ours")
	})
}
