package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A round trip would lose the spaces and the member "x" of these.
const (
	oldReading = `{ "t": 215, "x": 1 }`
	newReading = `{ "celsius": 19.04, "x": 2 }`
)

func TestTwoSchemasAreOneTopicAcrossACrashUntilUndo(t *testing.T) {
	s := startMapSite(t)
	dashboard := func(id string) *h.Client { return s.Connect(h.Login{ID: id, Resume: true}) }
	oldBoard, newBoard := dashboard("old-board").Subscribe(1, "old/+/temp"), dashboard("new-board").Subscribe(2, "plant/+/climate")
	oldDevice, newDevice := s.Connect(h.Login{Version: h.V311}), s.Connect(h.Login{})
	oldDevice.Retain("old/1/temp", oldReading)
	oldBoard.Want("old/1/temp " + oldReading)

	s.renameClimate("--map", toCelsius, "--unmap", fromCelsius)
	oldDevice.Pub("old/2/temp", oldReading)
	newDevice.Retain("plant/3/climate", newReading)
	oldBoard.Want("old/2/temp "+oldReading, `old/3/temp {"t":190}`)
	newBoard.Want(`plant/2/climate {"celsius":21.5}`, "plant/3/climate "+newReading)

	oldBoard.Disconnect()
	newBoard.Disconnect()
	s.Connect(h.Login{ID: "dying", Resume: true, Will: &h.Message{Topic: "old/4/temp", Payload: `{"t":0}`, QoS: 1}}).Drop()
	h.Eventually(t, "the will", func() bool { return s.ask("rules").Rules[0].Messages == 3 })
	oldDevice.MustPublish(h.Message{Topic: "old/5/temp", Payload: oldReading, QoS: 2})
	newDevice.Pub("plant/6/climate", newReading)
	s.Crash()
	oldBoard, newBoard = dashboard("old-board"), dashboard("new-board")
	oldBoard.Want(`old/4/temp {"t":0}`, "old/5/temp "+oldReading, `old/6/temp {"t":190}`)
	newBoard.Want(`plant/4/climate {"celsius":0}`, `plant/5/climate {"celsius":21.5}`, "plant/6/climate "+newReading)
	s.subscriber("old/#").Want("old/1/temp "+oldReading, `old/3/temp {"t":190}`)
	s.subscriber("plant/#").Want(`plant/1/climate {"celsius":21.5}`, "plant/3/climate "+newReading)

	s.MustCLI("undo")
	s.subscriber("#").Want("old/1/temp "+oldReading, "plant/3/climate "+newReading)
	s.Connect(h.Login{}).Pub("old/7/temp", oldReading)
	oldBoard.Want("old/7/temp " + oldReading)
	newBoard.Want()
}

func TestTheShapeFollowsTheNameThatIsReceived(t *testing.T) {
	s := startMapSite(t)
	heldWide := s.Connect(h.Login{ID: "gateway"}).Subscribe(1, "#")
	s.renameClimate("--map", toCelsius, "--unmap", fromCelsius)
	wide, both := s.subscriber("#"), s.subscriber("old/#", "plant/#")
	warm := s.Connect(h.Login{})
	warm.TrySubscribe(1, h.Props{h.User("when", "payload.celsius > 20")}, "plant/#")
	s.rule("copy", "old/+/temp", "hot/+", "--when", "payload.t > 200")
	s.rule("copy", "old/+/temp", "hot/+", "--when", "payload.t > 100")
	s.rule("subscribe", "--client", "display", "old/1/temp")
	display, hot := s.Connect(h.Login{ID: "display"}).Subscribe(1, "$me/#"), s.subscriber("hot/#")

	device := s.Connect(h.Login{})
	device.Pub("plant/1/climate", `{"celsius":5}`)
	heldWide.Want(`old/1/temp {"t":50}`)
	wide.Want(`plant/1/climate {"celsius":5}`)
	both.WantUnordered(`old/1/temp {"t":50}`, `plant/1/climate {"celsius":5}`)
	display.Want(`$me/old/1/temp {"t":50}`)

	device.Pub("plant/1/climate", `{"celsius":30}`)
	device.Pub("old/1/temp", oldReading)
	hot.Want(`hot/1 {"t":300}`, "hot/1 "+oldReading)
	warm.Want(`plant/1/climate {"celsius":30}`, `plant/1/climate {"celsius":21.5}`)
}

func TestChainsAndMergesGoTheShortestWay(t *testing.T) {
	s := startMapSite(t)
	s.rule("forward", "a", "b", "--map", `. + " ab"`, "--unmap", `. + " ba"`)
	s.rule("forward", "x", "b", "--map", `. + " xb"`, "--unmap", `. + " bx"`)
	s.rule("forward", "b", "c")
	s.rule("forward", "c", "d", "--map", `. + " " + $topic + "d"`, "--unmap", `. + " " + $topic + "c"`)
	all, device := s.subscriber("a", "b", "c", "d", "x"), s.Connect(h.Login{})
	device.Pub("a", "m")
	all.WantUnordered("a m", "b m ab", "c m ab", "d m ab cd", "x m ab bx")
	device.Pub("d", "m")
	all.WantUnordered("a m dc ba", "b m dc", "c m dc", "d m", "x m dc bx")
}

func TestWithNoUnmapNothingButAClearGoesBack(t *testing.T) {
	s := startMapSite(t)
	old, wide := s.Connect(h.Login{ID: "old-board"}).Subscribe(1, "old/#"), s.subscriber("#")
	s.renameClimate("--map", toCelsius)
	device := s.Connect(h.Login{})
	device.Retain("plant/1/climate", newReading)
	old.Want()
	s.subscriber("old/#").Want()
	wide.Want("plant/1/climate " + newReading)
	s.wantDrop("no_unmap", "old-board old/1/temp 1", "r1 has no unmap")
	device.Retain("plant/1/climate", "")
	old.Want("old/1/temp ")
}

func TestRemovingAForwardLeavesValuesInTheNewShape(t *testing.T) {
	s := startMapSite(t)
	device := s.Connect(h.Login{})
	device.Retain("old/1/temp", oldReading)
	device.Retain("old/2/temp", "offline")
	s.MustCLI("remove", s.renameClimate("--map", toCelsius, "--unmap", fromCelsius))
	s.Crash()
	s.subscriber("#").Want(`plant/1/climate {"celsius":21.5}`, "old/2/temp offline")

	s.MustCLI("undo")
	s.subscriber("old/#").Want("old/1/temp "+oldReading, "old/2/temp offline")
	s.subscriber("plant/#").Want(`plant/1/climate {"celsius":21.5}`)
	s.MustCLI("undo")
	s.subscriber("#").Want("old/1/temp "+oldReading, "old/2/temp offline")
}

func TestAGroupOnBothNamesGivesEachMemberItsShape(t *testing.T) {
	s := startMapSite(t)
	s.renameClimate("--map", toCelsius, "--unmap", fromCelsius)
	oldWorker := s.Connect(h.Login{ID: "old-worker", Resume: true}).Subscribe(1, "$share/g/old/+/temp")
	oldWorker.Disconnect()
	newWorker := s.Connect(h.Login{ID: "new-worker"}).Subscribe(1, "$share/g/plant/+/climate")
	s.Connect(h.Login{}).Pub("old/1/temp", oldReading)
	h.Equal(t, "what the new worker gets", newWorker.Expect(h.PUBLISH).Line(), `plant/1/climate {"celsius":21.5}`)

	// It has not acknowledged that, so the old worker gets it, and as it was published.
	s.Crash()
	h.Equal(t, "what the old worker gets", s.Connect(h.Login{ID: "old-worker", Resume: true}).Receive().Line(), "old/1/temp "+oldReading)
}

func TestAGroupsBacklogKeepsItsShapeAfterUndo(t *testing.T) {
	s := startMapSite(t)
	s.renameClimate("--map", toCelsius)
	s.Connect(h.Login{ID: "worker", Resume: true}).Subscribe(1, "$share/g/plant/+/climate").Disconnect()
	s.Connect(h.Login{}).Pub("old/1/temp", oldReading)
	s.MustCLI("undo")
	h.Equal(t, "the backlog", s.Connect(h.Login{ID: "worker", Resume: true}).Receive().Line(), `plant/1/climate {"celsius":21.5}`)
}

func TestABindOnTheOtherNameGetsThatNamesShape(t *testing.T) {
	s := startMapSite(t)
	s.renameClimate("--map", toCelsius, "--unmap", fromCelsius)
	s.rule("bind", "--client", "d", "plant/+/climate", "cold/+", "--when", "payload.celsius < 0")
	sub, device := s.subscriber("cold/#", "old/#"), s.Connect(h.Login{ID: "d"})
	for range 2 {
		device.Pub("old/1/temp", `{"t":-10}`)
		device.Pub("old/1/temp", oldReading)
		sub.Want(`cold/1 {"celsius":-1}`, "old/1/temp "+oldReading)
	}
}
