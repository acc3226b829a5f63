package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/integration/browser"
	h "github.com/vtmq/vtmq/integration/harness"
)

// consolePages are the paths of the console's pages.
var consolePages = []string{
	"", "migrate", "rules", "bridges", "history", "topics", "unrouted", "recorded", "clients", "users", "bans", "tenants", "quotas", "drops", "explain", "charts",
}

// A tab is the console in a headless browser. Any error on the page fails the test, and so does
// a breach of its content policy.
type tab struct {
	t      *testing.T
	window browser.Window
}

// openConsole loads a page. It may log errors that hold one of the expected texts.
func openConsole(t *testing.T, url string, expected ...string) *tab {
	t.Helper()
	page := &tab{t: t, window: browser.Open(t, func(logged string) {
		if !slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(logged, text) }) {
			t.Errorf("the page logged: %s", logged)
		}
	})}
	page.resize(1280, 720)
	page.must(page.window.Navigate(url))
	return page
}

// run is a subtest on the same page.
func (p *tab) run(name string, test func(*testing.T, *tab)) {
	p.t.Run(name, func(t *testing.T) { test(t, &tab{t: t, window: p.window}) })
}

func (p *tab) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) resize(width, height int) {
	p.t.Helper()
	p.must(p.window.Resize(width, height))
}

func (p *tab) reload() {
	p.t.Helper()
	p.must(p.window.Reload())
}

// evaluate runs JavaScript, in which each %s stands for the next argument as a literal.
func evaluate[T any](p *tab, script string, args ...any) T {
	p.t.Helper()
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg)
	}
	var value T
	text, err := p.window.Evaluate(fmt.Sprintf(script, literals...))
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		p.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// inFront is what the user can act on: the dialog if one is open, and else the page.
const inFront = `(document.querySelector('dialog[open]') ?? document.body)`

func (p *tab) waitUntil(condition string, args ...any) {
	p.t.Helper()
	for deadline := time.Now().Add(h.Timeout); !evaluate[bool](p, "Boolean("+condition+")", args...); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s with %.200q; the page shows:\n%.3000s", condition, args, evaluate[string](p, inFront+".innerText"))
		}
	}
}

func (p *tab) waitText(parts ...string) {
	p.t.Helper()
	p.waitUntil(`%s.every((part) => `+inFront+`.innerText.includes(part))`, parts)
}

func (p *tab) waitClosed() {
	p.t.Helper()
	p.waitUntil(`!document.querySelector('dialog[open]')`)
}

// visit goes to a page, such as "rules?kind=copy", and waits until it has loaded.
func (p *tab) visit(page string) {
	p.t.Helper()
	// Firefox reports no change if location.hash is set while the address holds a login.
	evaluate[bool](p, `(location.assign(%s), true)`, "#/"+page)
	path, _, _ := strings.Cut(page, "?")
	p.waitUntil(`document.querySelector('[aria-current=page]')?.hash === %s && !document.querySelector('.loading')`, "#/"+path)
}

// click uses the mouse on the first enabled control with that label or text.
func (p *tab) click(label string) {
	p.t.Helper()
	const control = `[...` + inFront + `.querySelectorAll('button, a, label')].find((e) =>
		e.ariaDisabled !== 'true' && [e.ariaLabel, e.title, e.textContent].includes(%s))`
	p.clickOn(control, label)
}

// clickOn uses the mouse on the element that a script gives, once that is uncovered. A redraw can move
// it before the mouse arrives, so a click that lands on anything else is stopped and made again.
func (p *tab) clickOn(element string, args ...any) {
	p.t.Helper()
	h.Eventually(p.t, "a click lands on "+element, func() bool {
		p.waitUntil(`((e) => {
			if (!e) return false;
			e.scrollIntoView({block: 'center', inline: 'center'});
			const box = e.getClientRects()[0];
			window.target = [box.x + box.width / 2, box.y + box.height / 2];
			if (!e.contains(document.elementFromPoint(...window.target))) return false;
			window.missed = false;
			addEventListener('click', (event) => {
				window.missed = !e.contains(event.target);
				if (window.missed) event.stopPropagation(), event.preventDefault();
			}, {capture: true, once: true});
			return true;
		})(`+element+`)`, args...)
		at := evaluate[[]float64](p, "window.target")
		p.must(p.window.Click(at[0], at[1]))
		return !evaluate[bool](p, "window.missed === true")
	})
}

// fill types over the text of the field that a CSS selector gives.
func (p *tab) fill(selector, text string) {
	p.t.Helper()
	p.waitUntil(`((e) => e && (e.focus(), e.select(), true))(`+inFront+`.querySelector(%s))`, selector)
	p.press(text)
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.must(p.window.Press(keys))
}

// confirm previews the form in the dialog, and makes the change.
func (p *tab) confirm(verb string) {
	p.t.Helper()
	p.click("Preview")
	p.click(verb)
	p.waitClosed()
}

// keepPublishing repeats messages until the test ends, since the map shows only what flows.
func keepPublishing(t *testing.T, c *h.Client, messages ...h.Message) {
	var publishing sync.WaitGroup
	t.Cleanup(publishing.Wait)
	publishing.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-t.Context().Done():
				return
			case <-tick:
			}
			for _, m := range messages {
				if c.Write(m.Encode(c.Version, 0)) != nil {
					return
				}
			}
		}
	})
}
