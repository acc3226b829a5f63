//go:build unix

package integration

import (
	"syscall"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleShowsAFrozenBrokerAndItsGap(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http")+"/#/charts")
	page.waitText("Live")
	// A request that has timed out would bring the same words, so it is noted whether any has ended.
	evaluate[bool](page, `(window.timedOut = false, window.fetch = ((fetch) => (...args) =>
		fetch(...args).catch((error) => { window.timedOut = true; throw error; }))(window.fetch), true)`)

	h.Freeze(t, b.PID())
	thaw := time.After(6 * time.Second) // a shorter pause is no gap
	defer b.Signal(syscall.SIGCONT)
	page.waitText("Reconnecting", "The broker does not answer")
	h.Equal(t, "it has waited for a request to time out", evaluate[bool](page, `window.timedOut`), false)
	<-thaw
	b.Signal(syscall.SIGCONT)
	page.waitText("Live")
	page.waitUntil(`document.querySelector('.chart .gap')?.getBoundingClientRect().width > 20`)
}

func TestConsoleDoubtsNoCommandWhenTheLeaderChanges(t *testing.T) {
	t.Parallel()
	leader, follower, _ := prepareTestCluster(t, h.Options{HTTP: true}).startAll().roles()
	page := openConsole(t, follower.URL("http")+"/#/clients", "status of 503")
	page.waitText("Live")
	evaluate[bool](page, `(new MutationObserver(() => { window.doubted ||= document.body.textContent.includes('may or may not'); })
		.observe(document.body, {subtree: true, childList: true, characterData: true}), true)`)

	// The page's requests reach the leader, and are never answered by it.
	h.Freeze(t, leader.PID())
	evaluate[string](page, `location.hash = '#/rules'`)
	page.waitText("No rules yet", "Live")
	leader.Kill()
	h.Equal(t, "a command was in doubt", evaluate[bool](page, `window.doubted === true`), false)
}
