package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	h "github.com/vtmq/vtmq/integration/harness"
)

// consolePages are the paths of the console's pages.
var consolePages = []string{"", "rules", "history", "topics", "clients", "drops", "explain", "charts"}

// A tab is the console in headless Chromium. Any error on the page fails the test, and so does
// a breach of its content policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// chromium is shared by the tests that run at once, since starting it costs more than a test does.
var chromium struct {
	sync.Mutex
	users int
	ctx   context.Context
	stop  context.CancelFunc
}

func useChromium(t *testing.T) context.Context {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the console's browser tests need chromium on PATH")
	}
	chromium.Lock()
	defer chromium.Unlock()
	if chromium.users == 0 {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("force-prefers-reduced-motion", true))
		allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, closeFirstTab := chromedp.NewContext(allocator)
		chromium.ctx, chromium.stop = ctx, func() {
			closeFirstTab()
			stop()
		}
		if err := chromedp.Do(ctx); err != nil {
			chromium.stop()
			t.Fatalf("start chromium: %v", err)
		}
	}
	chromium.users++
	t.Cleanup(func() {
		chromium.Lock()
		defer chromium.Unlock()
		if chromium.users--; chromium.users == 0 {
			chromium.stop()
		}
	})
	return chromium.ctx
}

// openConsole loads a page. It may log errors that hold one of the expected texts.
func openConsole(t *testing.T, url string, expected ...string) *tab {
	t.Helper()
	// A tab behind another would be hidden, and would not poll.
	ctx, closeTab := chromedp.NewContext(useChromium(t), chromedp.WithNewWindow(true))
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 720)); err != nil {
		t.Fatalf("open a window: %v", err)
	}

	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type != "debug" && !slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(m.Text, text) }) {
				t.Errorf("the page logged: %s", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
	})
	page := &tab{t: t, ctx: ctx}
	page.do(chromedp.Navigate(url))
	return page
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, h.Timeout)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// evaluate runs JavaScript, in which each %s stands for the next argument as a literal.
func evaluate[T any](p *tab, script string, args ...any) T {
	p.t.Helper()
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg)
	}
	ctx, cancel := context.WithTimeout(p.ctx, h.Timeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(script, literals...)))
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
	evaluate[string](p, `location.hash = %s`, "#/"+page)
	path, _, _ := strings.Cut(page, "?")
	p.waitUntil(`document.querySelector('[aria-current]')?.hash === %s && !document.querySelector('.loading')`, "#/"+path)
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
		p.do(chromedp.MouseClickXY(at[0], at[1]))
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
	p.do(chromedp.KeyEvent(keys))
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
