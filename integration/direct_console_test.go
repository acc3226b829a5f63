package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleShowsDirectLinks(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http"))
	embedService(t, b, serviceNamed("billing"), orders)
	shop := embedService(t, b, serviceNamed("shop"))
	h.Eventually(t, "a direct line on the map", func() bool {
		shop.do("publish", "orders/new", probeMark)
		return evaluate[bool](page, `document.querySelector('.edge-label[data-kind=direct]') !== null`)
	})
	page.visit("explain?topic=orders/new&client=shop")
	page.waitText("shop sends it to billing directly")
	page.visit("clients")
	page.click("billing")
	page.waitText("Listens for peers at", "Gets direct from", " message")
}
