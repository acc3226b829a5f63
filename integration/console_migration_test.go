package integration

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleMigrates(t *testing.T) {
	t.Parallel()
	broker := h.Start(t, h.Options{HTTP: true})
	run := screenTests(t, broker, broker.URL("http"))

	run("from start to finish by keyboard", func(t *testing.T, b *h.Broker, page *tab) {
		device, display := b.Connect(h.Login{ID: "device"}), b.Connect(h.Login{ID: markupText}).Subscribe(1, "old/+/temp")
		device.Pub("old/1/temp", `{"t":215}`)
		device.Retain("old/2/temp", `{"t":190}`)
		display.Drain()
		page.visit("migrate")
		page.keyTo("Choose old/+/temp")
		page.press(kb.Enter + "plant/+/climate")
		page.waitText("Matches 2 topics", `{"t":215}`, "plant/1/climate")

		page.keyTo("map")
		page.press("{celsius: (.t / 10")
		page.waitText("map: line 1", `{"t":215}`)
		page.press(")}")
		page.waitText(`{"celsius":21.5}`, "Nothing comes back without unmap")
		page.press(kb.Tab + "{t: .celsius}")
		page.waitText("2 came back different")
		page.press(" | .t |= (. * 10 | round)")
		page.waitText("no problems", "1 retained value")

		page.reload()
		page.waitText(`{"celsius":21.5}`, "The same bytes")
		page.keyTo("Start the migration")
		page.press(kb.Enter)
		page.waitText("Move the clients")
		device.Pub("old/1/temp", `{"t":220}`)
		display.Want(`old/1/temp {"t":220}`)
		page.waitIn("On the old name", "device publishes", markupText+" subscribes")
		page.waitText("0 of 2 clients", "would cut off 2 clients")
		page.wantTextOnAPhone()

		device.Pub("plant/1/climate", `{"celsius":23}`)
		display.Want(`old/1/temp {"t":230}`)
		page.waitIn("On the new name", "device")
		display.Subscribe(1, "plant/+/climate").Unsubscribe("old/+/temp")
		page.waitText("2 of 2 clients")
		page.keyTo("Finish the migration")
		page.press(kb.Enter)
		page.waitText("Nothing has changed yet")
		page.keyTo("Finish")
		page.press(kb.Enter)
		page.waitText("The migration is finished")
		h.Equal(t, "the rules", strings.TrimSpace(b.MustCLI("rules")), "no rules")
	})

	run("mended, pinned and undone", func(t *testing.T, b *h.Broker, page *tab) {
		device, logger := b.Connect(h.Login{ID: "meter"}), b.Connect(h.Login{ID: "logger"}).Subscribe(1, "+/kw")
		device.Pub("a/kw", `{"w":1000,"`+markupText+strings.Repeat("w", 300)+`":1}`)
		logger.Drain()
		page.visit("migrate?" + url.Values{"from": {"a/kw"}, "to": {"b/kw"}}.Encode())
		page.click("Start from the fields of these messages")
		page.waitUntil(`document.querySelector('[name=unmap]').value.startsWith('{w: .w, "<img')`)
		page.fill("[name=map]", "{kw: (.w / 1000)}")
		page.waitText(`{"kw":1}`)
		page.wantTextOnAPhone()
		b.MustCLI("copy", "a/kw", "archive")
		// The preview may have been made again since that change, and then nothing is stale.
		h.Eventually(t, "the migration to start", func() bool {
			page.click("Start the migration")
			page.waitUntil(`/Move the clients|Nothing was changed/.test(document.body.innerText)`)
			return evaluate[bool](page, `location.hash.includes('id=')`)
		})
		page.waitIn("Rules on the old name", "archive")

		page.click("Move logger")
		page.click("Give it the new name")
		page.waitClosed()
		page.waitIn("On the new name", "logger")
		device.Pub("a/kw", `{"w":"2000"}`)
		page.waitText("1 set aside")

		// On a phone, a lasting warning scrolls away, and the choice that a long preview needs is in view.
		page.waitText("The rule r")
		page.resize(375, 600)
		page.waitUntil(`(scrollTo(0, 600), document.querySelector('main > .notice').getBoundingClientRect().bottom < 0)`)
		page.click("Finish anyway")
		page.waitUntil(`((box) => box && document.elementFromPoint(box.x + 4, box.y + 4)?.type === 'checkbox')(document.querySelector('dialog [type=checkbox]')?.getBoundingClientRect())`)
		page.click("Cancel")
		page.resize(1280, 720)

		page.click("Edit the programs")
		page.waitText("fails", "cannot divide")
		page.fill("[name=map]", "{kw: (.w | tonumber / 1000)}")
		page.waitText(`{"kw":2}`)
		page.visit("clients")
		page.goBack()
		page.waitText(`{"kw":2}`, "Save the programs")
		page.click("Save the programs")
		page.waitText("The new programs are in force")
		page.click("1 set aside")
		page.click("Resend all")
		page.click("Resend")
		page.waitClosed()
		logger.Want(`b/kw {"kw":2}`)

		page.click("Undo the migration")
		for _, step := range []string{"2 more steps", "1 more step", "the start of the migration"} {
			page.waitText(step)
			page.click("Undo")
		}
		page.waitText("The migration is undone")
		device.Pub("a/kw", "plain")
		logger.Want("a/kw plain")
	})
}
