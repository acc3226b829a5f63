package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleTriesMendsAndResendsAMappedForward(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	device, app := b.Connect(h.Login{ID: "device"}), b.Connect(h.Login{ID: "app"}).Subscribe(1, "new/+")
	device.Pub("old/1", `{"t":215,"note":"<b>"}`)
	device.Pub("old/2", `{"t":"190"}`)
	page := openConsole(t, b.URL("http")+"/#/rules")
	page.click("Add a rule")
	for name, text := range map[string]string{"from": "old/+", "to": "new/+", "map": "{celsius:\r(.t / 10)}", "unmap": fromCelsius} {
		page.fill("[name="+name+"]", text)
	}
	page.click("Preview")
	page.waitText("Tried on 2 messages: 1 failed", `{"t":215,"note":"<b>"}`, `{"celsius":21.5}`, "cannot divide", "unmap does not give the original back")
	page.click("Add the rule")
	page.waitClosed()

	device.Pub("old/2", `{"t":"190"}`)
	page.visit("drops?reason=map_failed")
	page.waitText("cannot divide")
	page.visit(`explain?topic=old/1&payload={"t":200}`)
	page.waitText(`map gives: {"celsius":20}`)

	page.visit("rules")
	page.click("Edit r1")
	h.Equal(t, "the map in the form", evaluate[string](page, `document.querySelector('[name=map]').value`), "{celsius:\n(.t / 10)}")
	page.fill("[name=map]", "{celsius: (.t | tonumber / 10)}")
	page.confirm("Save")
	page.waitText("tonumber", fromCelsius)
	page.click("1 set aside")
	page.waitText(`{"t":"190"}`, "cannot divide")
	page.click("Resend all")
	page.click("Resend")
	page.waitClosed()
	app.Want(`new/2 {"celsius":19}`)

	b.MustCLI("copy", "spBv1.0/#", "plain/#", "--decode", "sparkplug", "--map", ".a")
	page.click("Edit r2")
	page.fill("[name=to]", "other/#")
	page.confirm("Save")
	h.Contains(t, "the edited copy", b.MustCLI("rules", "--kind", "copy"), "other/#", "decode sparkplug; map .a")
}
