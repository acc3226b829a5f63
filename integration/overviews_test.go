package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestOverviewsOnTheCommandLine(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.Connect(h.Login{ID: "on-old"}).Subscribe(0, "old/+")
	b.Connect(h.Login{ID: "on-new"}).Subscribe(0, "new/+")
	b.Connect(h.Login{ID: "logger"}).Subscribe(0, "#")
	b.Connect(h.Login{ID: "worker"}).Subscribe(0, "$share/pool/new/1")
	device := b.Connect(h.Login{ID: "device"})
	device.Pub("old/1", `{"t":100}`)
	b.MustCLI("forward", "old/+", "new/+", "--map", "{celsius: (.t / 10)}", "--unmap", fromCelsius)
	b.MustCLI("copy", "new/1", "parts/{key}")
	// Columns are as wide as their widest cell, so spaces are squeezed.
	ask := func(args ...string) string { return strings.Join(strings.Fields(b.MustCLI(args...)), " ") }

	t.Run("peek follows every message in the topic's shape", func(t *testing.T) {
		h.Contains(t, "a first look", ask("peek", "old/1"), `device old/1 {"celsius":10}`, "on-old yes old/1", "worker yes new/1 pool", "r1 forward", "r2 copy")
		ask("peek", "parts/celsius")
		for _, payload := range []string{`{"t":210}`, `{"t":220}`, `{"t":"x"}`} {
			device.MustPublish(h.Message{Topic: "old/1", Payload: payload})
		}
		device.Ping()
		h.Contains(t, "a second look", ask("peek", "new/1"), `{"celsius":21}`, `{"celsius":22}`, "cannot divide")
		h.Contains(t, "what a copy has made", ask("peek", "parts/celsius"), "device parts/celsius 21", "device parts/celsius 22")
		wantExit(t, b.CLI("peek", "new/#"), 1, "new/#")
	})
	t.Run("migration sorts the clients by name", func(t *testing.T) {
		h.Contains(t, "before the device moves", ask("migration", "r1"), "old device yes", "old on-old yes", "pin it", "3 on the old name, 2 on the new")
		device.Pub("new/1", `{"celsius":1}`)
		h.Contains(t, "afterwards", ask("migration", "r1"), "new device yes", "2 on the old name, 3 on the new")
		b.MustCLI("copy", "old/1", "kept/1")
		b.MustCLI("copy", "+/2", "kept/+")
		_, rules, _ := strings.Cut(ask("migration", "r1"), "need the old name too")
		h.Contains(t, "the rules on the old name", rules, "r3 copy")
		h.Equal(t, "how many they are", strings.Count(rules, "copy"), 1)
		wantExit(t, b.CLI("migration", "r2"), 1, "no forward")
	})
	t.Run("tree searches names, former names and descriptions", func(t *testing.T) {
		device.Retain("$odd/kept", "1")
		b.MustCLI("describe", "hall/7", "The kitchen")
		for search, found := range map[string]string{"KITCHEN": "hall/7", "old/#": "new/1", "odd*kept": "$odd/kept"} {
			h.Contains(t, search, ask("tree", "--search", search), "DESCRIPTION "+found)
		}
		b.MustCLI("describe", "hall/7", "--clear")
		h.Equal(t, "once the description is cleared", ask("tree", "--search", "hall"), "no topics")
		b.MustCLI("undo")
		h.Contains(t, "after an undo", ask("tree", "hall"), "The kitchen")
	})
}
