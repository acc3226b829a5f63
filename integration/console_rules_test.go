package integration

import (
	"net/http"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// refusedRequest is what Chromium logs when the broker refuses a command.
const refusedRequest = "status of 400"

func TestConsoleRenamesAndUndoes(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http"))
	// The braces are part of the name, so the form must not pass them on as a placeholder.
	onOld := b.Connect(h.Login{ID: "on-old"}).Subscribe(1, "hall/{temp}")
	onNew := b.Connect(h.Login{ID: "on-new"}).Subscribe(1, "site/hall/temperature")
	sensor := b.Connect(h.Login{ID: "sensor"})
	page.waitText("All is quiet")

	const node = `document.querySelector('.node[data-node=topic][title="hall/{temp}"]')`
	h.Eventually(t, "the topic to be on the map", func() bool {
		sensor.Pub("hall/{temp}", "seen")
		onOld.Want("hall/{temp} seen")
		return evaluate[bool](page, "Boolean("+node+")")
	})
	page.clickOn(node)
	page.click("Rename this topic")
	page.fill("[name=to]", "site/hall/temperature")
	page.click("Preview")
	page.waitText("Nothing has changed yet", "on-new")
	sensor.Pub("hall/{temp}", "previewed")
	onOld.Want("hall/{temp} previewed")
	onNew.Want()

	page.click("Rename")
	page.waitClosed()
	sensor.Pub("hall/{temp}", "renamed")
	onOld.Want("hall/{temp} renamed")
	onNew.Want("site/hall/temperature renamed")

	page.click("Rules")
	page.click("2 clients still use the old name")
	page.waitText("on-old", "sensor")

	page.click("Rules")
	page.click("History")
	page.click("Undo change 1")
	page.waitText("Nothing has changed yet")
	page.click("Undo")
	page.waitText("undone by 2")
	sensor.Pub("hall/{temp}", "undone")
	onOld.Want("hall/{temp} undone")
	onNew.Want()
}

func TestConsoleMakesAndEditsRules(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http")+"/#/rules", refusedRequest)
	publisher := b.Connect(h.Login{ID: "publisher"})
	add := func(kind string, fields ...string) {
		t.Helper()
		page.click("Add a rule")
		page.click(kind)
		for i := 0; i < len(fields); i += 2 {
			page.fill(fields[i], fields[i+1])
		}
	}

	// A refusal keeps the form, and a change that another has overtaken is previewed again.
	add("copy", "[name=from]", "a/#", "[name=to]", "b/#", "[name=when]", "1 >")
	page.click("Preview")
	page.waitUntil(`document.querySelector('dialog [role=alert]')`)
	page.fill("[name=when]", "qos > 0")
	page.click("Preview")
	page.waitText("Nothing has changed yet")
	b.MustCLI("forward", "x", "y")
	page.click("Add the rule")
	page.waitText("Somebody else made a change")
	h.Equal(t, "rules after a stale change", len(apiCall{command: "rules"}.want(t, b, http.StatusOK).Rules), 1)
	page.click("Add the rule")
	page.waitClosed()

	page.click("Edit r2")
	page.fill("[name=to]", "c/#")
	page.confirm("Save")
	copies := b.Connect(h.Login{}).Subscribe(1, "b/#", "c/#")
	publisher.Pub("a/1", "edited")
	copies.Want("c/1 edited")

	add("split", "[name=topic]", "jobs", `[aria-label="Client ID of member 1"]`, "__proto__", `[aria-label="Client ID of member 2"]`, "w2")
	page.confirm("Add the rule")
	page.click("Edit r4")
	page.fill(`[aria-label="Weight of member 2"]`, "0")
	page.confirm("Save")
	first, drained := b.Connect(h.Login{ID: "__proto__"}).Subscribe(1, "jobs"), b.Connect(h.Login{ID: "w2"}).Subscribe(1, "jobs")
	publisher.Pub("jobs", "1")
	publisher.Pub("jobs", "2")
	first.Want("jobs 1", "jobs 2")
	drained.Want()

	hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusBadRequest))
	add("push", "[name=topic]", "alarm", "[name=url]", hook.URL, "[name=secret]", "key", "[name=headers]", "X-Key: a:b")
	page.confirm("Add the rule")
	page.click("Edit r6")
	page.fill("[name=when]", "qos > 0")
	page.fill("[name=url]", hook.URL+"/mended")
	page.confirm("Save")
	page.waitText("r7", "signed", "X-Key")
	publisher.Pub("alarm", "smoke")
	page.click("1 set aside")
	page.waitText("smoke")
	hook.Answer(egresstest.Status(http.StatusServiceUnavailable))
	page.click("Resend all")
	page.click("Resend")
	page.waitClosed()
	h.EqualSlices(t, "what the webhook got", hook.Bodies(2)[:2], []string{"smoke", "smoke"})
	h.Equal(t, "its path and header", hook.Wait(1)[0].Path+" "+hook.Wait(1)[0].Header.Get("X-Key"), "/mended a:b")

	page.click("Remove r7")
	page.clickOn(`document.querySelector('dialog form[aria-busy=false] [name=discard]')`)
	page.click("Remove")
	page.waitClosed()
	h.Equal(t, "pushes left", len(apiCall{command: "rules", body: `{"kind":"push"}`}.want(t, b, http.StatusOK).Rules), 0)
}
