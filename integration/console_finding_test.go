package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestConsoleFindsAndFollowsTopics(t *testing.T) {
	t.Parallel()
	broker := h.Start(t, h.Options{HTTP: true})
	run := screenTests(t, broker, broker.URL("http"))

	run("empty levels can be reached", func(_ *testing.T, b *h.Broker, page *tab) {
		device := b.Connect(h.Login{})
		device.Retain("/a/b", "leading")
		device.Retain("a//b", "between")
		page.visit("topics")
		page.waitText("leading", "between")
		page.click("Topics under a//")
		page.waitWithout("leading", "between")
		page.reload()
		page.waitWithout("leading", "between")
	})

	run("a search finds one topic among many", func(_ *testing.T, b *h.Broker, page *tab) {
		var values []h.Message
		for i := range 500 {
			values = append(values, h.Message{Topic: fmt.Sprintf("site/dev-%03d/temp", i), Payload: fmt.Sprint("value-", i), QoS: 1, Retain: true})
		}
		b.Connect(h.Login{}).PublishAll(values)
		page.visit("topics")
		page.press("/DEV-43*")
		page.waitWithout("value-437", "value-440")
		page.click("site/dev-437/temp")
		page.waitIn("The topic", "value-437", "Retained")
		page.press(kb.Escape)
		page.waitUntil(`!document.querySelector('.panel') && document.activeElement.textContent === 'site/dev-437/temp'`)

		page.search("site/+/temp")
		page.waitText("1–50 of 500")
		page.click("Next")
		page.waitText("51–100 of 500")
		page.reload()
		page.waitText("51–100 of 500", "value-50")
	})

	run("the panel follows messages and lists subscribers and rules", func(_ *testing.T, b *h.Broker, page *tab) {
		b.MustCLI("forward", "hall/t", "hall/temp", "--map", "{c: .}", "--unmap", ".c")
		b.Connect(h.Login{ID: markupText}).Subscribe(0, "hall/t")
		device := b.Connect(h.Login{ID: "sensor"})
		device.Pub("hall/t", "20")
		page.visit("topics?topic=hall/temp")
		page.waitIn("The topic", "A sample from", `{"c":20}`, markupText, "as hall/t", "forward")
		device.Pub("hall/t", "21")
		device.Pub("hall/temp", markupText)
		page.waitIn("Messages, newest first", `{"c":21}`, "sensor on hall/t", markupText)
		page.wantTextOnAPhone()
	})

	run("a description is given to a new topic, and cleared", func(t *testing.T, b *h.Broker, page *tab) {
		page.visit("topics")
		page.click("Describe a topic")
		page.fill("[name=topic]", "cellar/leak")
		page.fill("[name=description]", "Water on the floor")
		page.confirm("Save")
		page.waitIn("The topic", "cellar/leak", "Water on the floor")
		page.click("Describe")
		page.fill("[name=description]", kb.Backspace)
		page.confirm("Save")
		page.waitIn("The topic", "None")
		h.Equal(t, "the description is in the catalogue", strings.Contains(b.MustCLI("topics", "cellar/#"), "Water"), false)
	})
}

func TestConsoleStaysOutOfTheWay(t *testing.T) {
	t.Parallel()
	broker := h.Start(t, h.Options{HTTP: true})
	run := screenTests(t, broker, broker.URL("http"))

	run("Escape keeps what was typed", func(t *testing.T, _ *h.Broker, page *tab) {
		page.visit("rules")
		page.click("Add a rule")
		page.fill("[name=from]", "half/")
		for range 2 {
			page.press(kb.Escape)
			page.waitText("lose what you typed")
			page.press(kb.Escape)
			page.waitWithout("Old name", "lose what you typed")
		}
		page.press("typed")
		h.Equal(t, "the field", evaluate[string](page, `document.querySelector('[name=from]').value`), "half/typed")
		page.press(kb.Escape)
		page.click("Discard")
		page.waitClosed()
	})

	run("so does going back", func(t *testing.T, _ *h.Broker, page *tab) {
		page.visit("history")
		page.visit("rules")
		page.click("Add a rule")
		page.fill("[name=from]", "half/")
		page.goBack()
		page.click("Keep editing")
		h.Equal(t, "the address and the field", evaluate[string](page, `location.hash + ' ' + document.querySelector('[name=from]').value`), "#/rules half/")
		page.goBack()
		page.click("Discard")
		page.waitText("What operators have changed")
		page.visit("rules")
	})

	run("stray characters stay out of rules", func(t *testing.T, b *h.Broker, page *tab) {
		page.click("Add a rule")
		page.click("copy")
		page.fill("[name=from]", " site /dev-1/# ,")
		page.fill("[name=to]", "b/#, c/# \r\r d/#,")
		page.waitText("Without stray spaces")
		page.confirm("Add the rule")
		h.Contains(t, "the copy", b.MustCLI("rules", "--yaml"), `from: "site/dev-1/#", to: ["b/#", "c/#", "d/#"]`)

		page.click("Add a rule")
		page.fill("[name=from]", "odd ")
		page.click("Use exactly what I typed")
		page.fill("[name=to]", "living room")
		page.waitText("odd␣", "living␣room")
		page.confirm("Add the rule")
		page.click("Edit r2")
		page.fill("[name=to]", "lounge")
		page.confirm("Save")
		h.Contains(t, "a name that was meant to be odd", b.MustCLI("rules", "--yaml"), `from: "odd ", to: "lounge"`)
	})

	run("every list is searched alike", func(_ *testing.T, b *h.Broker, page *tab) {
		for id, topic := range map[string]string{"dev-1": "site/dev-1", "other": "lounge"} {
			b.Connect(h.Login{ID: id}).Pub(topic+"/x", "1")
		}
		for path, searches := range map[string][]string{
			"rules": {"DEV-*", "site/+/x"}, "history": {"DEV-*", "site/+/x"}, "topics": {"DEV-*", "site/+/x"}, "drops": {"DEV-*", "site/+/x"}, "clients": {"DEV-*"},
		} {
			absent := map[bool]string{true: "other", false: "lounge"}[path == "clients"]
			for _, text := range searches {
				page.visit(path)
				page.waitText(absent)
				page.search(text)
				page.waitWithout("dev-1", absent)
				page.waitUntil(`location.hash === %s`, "#/"+path+"?search="+strings.ReplaceAll(url.QueryEscape(text), "%2A", "*"))
			}
		}
	})

	run("the address holds an open client", func(_ *testing.T, b *h.Broker, page *tab) {
		b.Connect(h.Login{ID: "opened"})
		page.visit("clients")
		page.click("opened")
		page.reload()
		page.waitText("$vt/opened")
		page.click("Close")
		page.waitUntil(`location.hash === '#/clients'`)
	})

	run("a link to what has gone says so and leads on", func(_ *testing.T, b *h.Broker, page *tab) {
		gone := b.Connect(h.Login{ID: "gone"})
		gone.Pub("lost", "1")
		gone.Disconnect()
		page.visit("drops?search=gone")
		page.click("gone")
		page.waitText("It has no session now")
		page.visit("rules?id=r2")
		page.click("See it in History")
		page.waitWithout("living room", "site/dev-1")
		b.MustCLI("quota", "--client", "cam-*", "--rate", "7")
		page.visit("quotas")
		page.click("r4")
		page.waitText("limits of client cam-*")
	})

	run("the URL of a push with no name is mended, and its backlog follows", func(t *testing.T, b *h.Broker, page *tab) {
		broken := egresstest.NewWebhook(t, egresstest.Status(http.StatusServiceUnavailable))
		mended := egresstest.NewWebhook(t, egresstest.Status(http.StatusNoContent))
		b.MustCLI("push", "alarm", broken.URL)
		b.Connect(h.Login{}).Pub("alarm", "smoke")
		page.visit("rules?kind=push")
		page.waitText("1 waiting")
		page.click("Edit r5")
		page.fill("[name=url]", mended.URL)
		page.confirm("Save")
		h.Equal(t, "what the mended URL got", mended.Bodies(1)[0], "smoke")
	})
}
