package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleTellsTheTruthOfChanges(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http")+"/#/rules", refusedRequest)
	other, device := b.Connect(h.Login{ID: "colleague"}), b.Connect(h.Login{ID: "device"})
	const weight = `[aria-label="Weight of member 1"]`

	page.run("a split form that was opened earlier", func(t *testing.T, page *tab) {
		id := other.MustControl("split", `{"topic":"jobs","weights":{"a":50,"b":50}}`).ID
		page.click("Edit " + id)
		page.fill(weight, "70")
		other.MustControl("split", `{"topic":"jobs","weights":{"a":50,"b":50,"c":25}}`)
		page.click("Preview")
		page.waitText("Somebody else has changed this", "by colleague", `"c":25`)
		h.Equal(t, "Save is disabled", evaluate[string](page, `document.querySelector('dialog [type=submit]').ariaDisabled`), "true")
		page.click("Start again from their version")
		page.waitUntil(`document.querySelector('[aria-label="Weight of member 3"]')`)
		page.fill(weight, "70")

		page.click("Preview")
		page.waitText("Nothing has changed yet")
		other.MustControl("split", `{"topic":"jobs","weights":{"a":1,"b":1}}`)
		page.click("Save")
		page.waitText("Somebody else has changed this")
		h.Contains(t, "the rule after the refusal", b.MustCLI("rules"), "a=1, b=1")
		page.click("Replace their change with mine")
		page.click("Save")
		page.waitClosed()
		h.Contains(t, "the rule", b.MustCLI("rules"), "a=70, b=50, c=25")
	})

	page.run("a conflict says what has changed and how to go on", func(_ *testing.T, page *tab) {
		id := other.MustControl("copy", `{"from":"a","to":"b"}`).ID
		page.click("Edit " + id)
		other.MustControl("remove", fmt.Sprintf(`{"id":%q}`, id))
		page.click("Preview")
		page.waitText("Somebody else has changed this", "by colleague", "remove "+id+" (copy a to b)", "look at the rules as they are now")
		page.click("Cancel")
		page.waitClosed()
	})

	page.run("the preview of a rename shows every clash", func(_ *testing.T, page *tab) {
		for i := range 9 {
			device.Retain(fmt.Sprint("was/", i), "older")
			device.Retain(fmt.Sprint("is/", i), "newer")
		}
		page.click("Add a rule")
		page.fill("[name=from]", "was/+")
		page.fill("[name=to]", "is/+")
		page.click("Preview")
		page.waitText("9 would lose a clash", "Renames 9 known topics")
		page.waitUntil(`document.querySelector('dialog').innerText.split('is displaced').length - 1 === 9`)
		page.click("Add the rule")
		page.waitClosed()
	})

	page.run("an edited forward still knows who uses the old name", func(_ *testing.T, page *tab) {
		id := other.MustControl("forward", `{"from":"hall/1","to":"room/1"}`).ID
		device.Pub("hall/1", "")
		page.visit("rules?search=hall")
		page.click("Edit " + id)
		page.fill("[name=from]", "hall/+")
		page.fill("[name=to]", "room/+")
		page.confirm("Save")
		page.waitText("hall/+", "1 client still uses the old name")
	})

	page.run("history counts every rule", func(_ *testing.T, page *tab) {
		var copies []string
		for i := range 250 {
			copies = append(copies, fmt.Sprintf(`{"copy":{"from":"many/%d","to":"more/%[1]d"}}`, i))
		}
		other.MustControl("apply", asItems(copies...))
		page.visit("history")
		page.clickOn(`[...document.querySelectorAll('summary')].find((e) => e.textContent === 'and 244 more')`)
		page.waitText("many/99 ", "The last 150 are not listed")
	})

	page.run("history shows every edit", func(t *testing.T, page *tab) {
		program := func(last string) string { return "{" + strings.Repeat("a: .a, ", 50) + last + ": 1}" }
		for _, edit := range [][2]string{
			{"split", `{"topic":"jobs","weights":{"a":70,"b":50,"c":25},"sticky":"client"}`},
			{"subscribe", fmt.Sprintf(`{"client":"x","topic":"t","priority":1,"map":%q}`, program("first"))},
			{"subscribe", fmt.Sprintf(`{"client":"x","topic":"t","priority":2,"map":%q}`, program("second"))},
			{"describe", `{"topic":"t","description":"the boiler"}`},
			{"describe", `{"topic":"t","description":"the furnace"}`},
			{"push", `{"name":"hook","topic":"never","url":"http://127.0.0.1:1/one","secret":"` + secretMark + `1"}`},
			{"push", `{"name":"hook","topic":"never","url":"http://127.0.0.1:1/two","secret":"` + secretMark + `2"}`},
		} {
			other.MustControl(edit[0], edit[1])
		}
		page.visit("history?reloaded")
		page.waitUntil(`%s.every((edit) => [...document.querySelectorAll('.edited')].some((line) => new RegExp(edit).test(line.textContent)))`, []string{
			"sticky noneclient", "priority 12", "map .*first.*second", "description the boilerthe furnace", "url .*/one.*/two", "secret .hidden..another",
		})
		listed := b.MustCLI("history")
		h.Contains(t, "the CLI's history", listed, "description of t: the boiler -> the furnace")
		h.Equal(t, "a secret is shown", strings.Contains(listed, secretMark), false)
	})
}
