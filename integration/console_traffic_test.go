package integration

import (
	"fmt"
	"net/http"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// mapBox is a script that gives the box whose ID is its argument.
const mapBox = `[...document.querySelectorAll('.node')].find((e) => e.dataset.id === %s)`

func (p *tab) waitBox(id string, parts ...string) {
	p.t.Helper()
	p.waitUntil(`((e) => e && %s.every((part) => e.innerText.includes(part)))(`+mapBox+`)`, append([]string{}, parts...), id)
}

func (p *tab) waitNoBox(id string) {
	p.t.Helper()
	p.waitUntil(`document.querySelector('.node') && !`+mapBox, id)
}

func TestConsoleMapTellsTheTruth(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http"))
	page.waitText("All is quiet")
	operator := b.Connect(h.Login{})
	var devices []*h.Client
	for i := range 30 {
		devices = append(devices, b.Connect(h.Login{ID: fmt.Sprint("dev-", 200+i)}))
	}
	// The devices are slow: they are silent while a subtest runs.
	report := func() {
		for i, device := range devices {
			device.Pub(fmt.Sprintf("site/%d/temp", 200+i), "")
		}
	}

	page.run("dead receivers", func(t *testing.T, page *tab) {
		b := b.For(t)
		hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusServiceUnavailable))
		operator.MustControl("push", fmt.Sprintf(`{"topic":"live","url":%q}`, hook.URL))
		b.Connect(h.Login{ID: "gone", Resume: true}).Subscribe(0, "live").Disconnect()
		b.Connect(h.Login{ID: "away", Resume: true}).Subscribe(1, "live/kept").Disconnect()
		b.Connect(h.Login{ID: "here"}).Subscribe(0, "live")
		source := b.Connect(h.Login{ID: "source"})
		source.Pub("live/kept", "")
		keepPublishing(t, source, h.Message{Topic: "live"})
		page.visit("?search=live")
		page.waitBox("subscriber:gone", "offline", "dropping")
		page.waitBox("subscriber:away", "offline", "1 queued")
		page.waitBox("subscriber:here", "/s")
		page.waitUntil(`/failing[^]*queued/.test(document.querySelector('.node.bad[data-node=webhook]')?.innerText)`)
		h.Equal(t, "the lines that deliver nothing", evaluate[int](page, `document.querySelectorAll('.edge.stopped:not(:has(.flow))').length`), 3)
		page.clickOn(`document.querySelector('.node[data-node=webhook]')`)
		page.waitText("It is failing", "503")
		h.Contains(t, "the CLI", words(b.MustCLI("traffic", "--search", "live")), "offline, dropping (offline)", "offline, 1 queued", "failing (")
	})

	page.run("the search takes captions, * and filters", func(_ *testing.T, page *tab) {
		report()
		page.visit("")
		page.fill("[name=search]", "$vt/dev-217")
		page.waitBox("publisher:dev-217")
		page.fill("[name=search]", "dev-*")
		page.waitBox("publisher:dev-*", "30 publishers")
		page.fill("[name=search]", "site/201/#")
		page.waitBox("publisher:dev-201")
		page.waitNoBox("publisher:dev-*")
	})

	page.run("a slow device has no false rate, and outlasts a change", func(t *testing.T, page *tab) {
		b.For(t).Connect(h.Login{ID: "meter"}).Pub("cellar", "")
		page.visit("?search=meter")
		page.waitBox("publisher:meter", "seen once")
		operator.MustControl("copy", `{"from":"cellar","to":"copied"}`)
		page.waitBox("topic:copied", "seen once")
		page.waitBox("publisher:meter")
	})

	page.run("looking inside a stack and the others", func(_ *testing.T, page *tab) {
		report()
		page.visit("?search=dev-&limit=6")
		page.clickOn(mapBox, "publisher:dev-*")
		page.click("Look inside")
		page.clickOn(mapBox, "publisher:dev-21*")
		page.click("Look inside")
		page.waitBox("publisher:dev-210")
		page.click("Leave this box")
		page.waitBox("publisher:dev-22*")

		for _, word := range []string{"ash", "birch", "cedar", "elm", "fir", "lime", "pine", "yew"} {
			operator.Pub("tree-"+word, "")
		}
		page.visit("?search=tree-&limit=6")
		page.waitBox("topic", "others", "3 topics")
		page.clickOn(mapBox, "topic")
		page.click("Look inside")
		page.waitUntil(`document.querySelectorAll('.node[data-node=topic]:not(.many)').length === 3`)
	})

	page.run("renaming a box of search results", func(_ *testing.T, page *tab) {
		report()
		page.visit("?search=site/21&limit=6")
		page.clickOn(mapBox, "topic:site/+/temp")
		page.waitText("This box holds 10 of the 30 topics")
		page.click("Rename all 30 that match")
		page.fill("[name=to]", "plant/+/temp")
		page.click("Preview")
		page.waitText("Renames 30 known topics")
		page.click("Rename")
		page.waitClosed()
		page.waitUntil(`document.querySelector('.details h2')?.innerText === 'plant/+/temp' && !document.body.innerText.includes('no longer on the map')`)
	})

	page.run("on a phone", func(t *testing.T, page *tab) {
		page.resize(375, 667)
		operator.Pub("oak", "")
		page.visit("?search=oak")
		page.clickOn(mapBox, "topic:oak")
		page.click("Rename this topic")
		page.fill("[name=to]", "tree/oak")
		page.confirm("Rename")
		page.waitUntil(`document.querySelector('.toast')?.getBoundingClientRect().bottom <= document.querySelector('.details').getBoundingClientRect().top`)
		page.waitBox("name:oak")
		h.Equal(t, "pixels of sideways scrolling", evaluate[int](page, `Math.max(...[...document.querySelectorAll('html, .map')].map((e) => e.scrollWidth - e.clientWidth))`), 0)
	})

	page.run("tapping a chart", func(_ *testing.T, page *tab) {
		page.visit("charts")
		page.waitUntil(`document.querySelector('.area')`)
		at := evaluate[[]float64](page, `((e) => (e.scrollIntoView({block: 'center'}), [200, e.getBoundingClientRect().y + 80]))(document.querySelector('.area'))`)
		page.must(page.window.Tap(at[0], at[1]))
		page.waitUntil(`document.activeElement.matches('.area') && /^at \d/.test(document.querySelector('figcaption .hint').innerText)`)
	})

	page.run("retained values leave out $SYS", func(_ *testing.T, page *tab) {
		operator.Retain("kept", "1")
		page.waitUntil(`/Retained values\s+1\n/.test(document.body.innerText)`)
	})
}
