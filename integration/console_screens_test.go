package integration

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleTeachesAndShowsBridgesAndRecordings(t *testing.T) {
	t.Parallel()
	cloud := h.Start(t, h.Options{})
	broker := h.Start(t, h.Options{HTTP: true, Config: "remotes:\n  cloud: {url: " + cloud.URL("mqtt") + "}\n"})
	run := screenTests(t, broker, broker.URL("http"))

	run("an unrouted message is taught with one click", func(_ *testing.T, b *h.Broker, page *tab) {
		b.MustCLI("describe", "alerts/leak", "--open")
		pager, probe := b.Connect(h.Login{}).Subscribe(1, "alerts/leak"), b.Connect(h.Login{ID: "probe"})
		probe.Pub("$me", `{"wtr_ingr":1}`)
		b.Connect(h.Login{}).Pub("$auto", markupText+" gate")
		page.visit("unrouted")
		page.waitText(`{"wtr_ingr":1}`, markupText)
		page.wantTextOnAPhone()
		page.click("Teach auto/wtr-ingr to alerts/leak")
		page.waitWithout("from now on", "wtr_ingr")
		probe.Pub("$me", `{"wtr_ingr":2}`)
		pager.Want(`alerts/leak {"wtr_ingr":1}`, `alerts/leak {"wtr_ingr":2}`)

		page.clickOn(`document.querySelector('[aria-label^="Choose a topic for"]')`)
		page.press("a")
		page.confirm("Teach")
		page.waitText("Nothing is unrouted")
	})

	run("recorded messages are listed and plotted", func(_ *testing.T, b *h.Broker, page *tab) {
		page.visit("recorded")
		page.click("Record a topic")
		page.fill("[name=topic]", "plant/#")
		page.confirm("Add the rule")
		sensor := b.Connect(h.Login{ID: "sensor"})
		sensor.Pub("plant/oven", `{"celsius":-12.5,"air":{"rh":40}}`)
		for range 25 {
			sensor.Pub("plant/note", markupText)
		}
		sensor.Pub("plant/oven", `{"celsius":180,"air":{"rh":55}}`)
		page.waitText(markupText, "plant/oven 180")
		page.wantTextOnAPhone()
		page.click("Older")
		page.waitText("-12.5", "Page 2")

		page.fill("[name=filter]", "plant/oven")
		page.waitWithout("Newest first", markupText)
		page.waitUntil(`((e) => e && (e.focus(), true))(document.querySelector('[name=field]'))`)
		page.press(kb.ArrowDown)
		page.waitText("plant/oven 55")
		page.reload()
		page.waitText("plant/oven 55")
		page.waitUntil(`(document.querySelector('.timeplot .area').focus(), true)`)
		page.press(strings.Repeat(kb.ArrowLeft, 26))
		page.waitText("plant/oven 40")
	})

	run("a bridge is added, and shows its state", func(_ *testing.T, b *h.Broker, page *tab) {
		page.visit("bridges")
		page.waitIn("cloud", "No rule uses it")
		page.click("Add a bridge")
		page.fill("[name=from]", "energy/#")
		page.press(kb.Tab + "cl")
		page.confirm("Add the rule")
		page.waitIn("cloud", "Connected", "energy/#")
		cloud.Stop()
		b.Connect(h.Login{}).Pub("energy/1", "5")
		page.waitIn("cloud", "Not connected", "1 waiting")
		page.wantTextOnAPhone()
	})
}

func TestConsoleManagesUsersTenantsQuotasAndBans(t *testing.T) {
	t.Parallel()
	options := withAuth("", "")
	options.HTTP = true
	broker := h.Start(t, options)
	run := screenTests(t, broker, "http://admin:"+passwordOf("admin")+"@"+broker.Address("http"))
	login := h.Login{ID: "sensor", User: markupText, Password: "secret"}
	admitted := func(b *h.Broker) bool { return b.Dial().Connect(login).Code == 0 }

	run("a user is added and edited", func(t *testing.T, b *h.Broker, page *tab) {
		page.visit("users")
		page.click("Add a user")
		for name, text := range map[string]string{"user": markupText, "password": "secret", "tenant": "other", "acl": "topic write a/#"} {
			page.fill("[name="+name+"]", text)
		}
		page.confirm("Save")
		page.waitText(markupText, "topic write a/#")
		page.wantTextOnAPhone()
		page.click("Edit " + markupText)
		page.fill("[name=tenant]", "acme")
		page.fill("[name=acl]", kb.Backspace)
		page.confirm("Save")
		page.waitText("acme", "None of its own")
		h.Equal(t, "its password still holds", admitted(b), true)
	})

	run("a tenant has its figures and gets a quota", func(t *testing.T, b *h.Broker, page *tab) {
		b.Connect(login)
		page.visit("tenants")
		page.click("1 of 1")
		page.waitText("$tenant/acme/sensor")
		page.visit("tenants")
		page.click("Quotas of acme")
		page.click("Add a quota")
		page.fill("[name=connections]", "1")
		page.fill("[name=stored]", "2MB")
		page.confirm("Save")
		page.waitText("tenant acme", "1 of 1", "of 2 MB")
		page.wantTextOnAPhone()
		second := login
		second.ID = "second"
		h.Equal(t, "a second connection is admitted", b.Dial().Connect(second).Code == 0, false)
		page.click("Edit r1")
		page.fill("[name=connections]", kb.Backspace)
		page.confirm("Save")
		page.waitWithout("of 2 MB", "1 of 1")
		b.Connect(second)
	})

	run("the map keeps a tenant's name in a long caption", func(t *testing.T, b *h.Broker, page *tab) {
		page.visit("users")
		page.click("Edit " + markupText)
		page.fill("[name=acl]", "topic write temp")
		page.confirm("Save")
		device := login
		device.ID = "a-thermostat-in-the-hall-of-the-second-floor"
		keepPublishing(t, b.Connect(device), h.Message{Topic: "temp"})
		page.visit("")
		page.waitText("…/acme/a-")
	})

	run("a ban keeps out until it is lifted", func(t *testing.T, b *h.Broker, page *tab) {
		page.visit("users")
		page.click("Ban " + markupText)
		page.confirm("Ban")
		h.Equal(t, "the banned user is admitted", admitted(b), false)
		page.visit("bans")
		page.waitText(markupText, "admin")
		page.wantTextOnAPhone()
		page.click("Lift the ban of " + markupText)
		page.click("Lift the ban")
		page.waitText("Nobody is banned")
		h.Equal(t, "it is admitted again", admitted(b), true)

		page.visit("users")
		page.click("Delete " + markupText)
		page.click("Delete")
		page.waitText("No stored users")
		h.Equal(t, "a password is in the log", strings.Contains(b.Log(), "secret"), false)
	})
}
