package integration

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	h "github.com/vtmq/vtmq/integration/harness"
)

// This file has the steps that the tests of the console's screens share. They are made of those in console_browser_test.go.

// screenTests returns a function that runs subtests, one after the other, on one broker and in one window.
func screenTests(t *testing.T, broker *h.Broker, address string) func(name string, test func(*testing.T, *h.Broker, *tab)) {
	console := openConsole(t, address+"/#/charts", refusedRequest)
	return func(name string, test func(*testing.T, *h.Broker, *tab)) {
		console.run(name, func(t *testing.T, page *tab) { test(t, broker.For(t), page) })
	}
}

func (p *tab) search(text string) {
	p.t.Helper()
	p.fill("main [type=search]", text)
}

// goBack does as the browser's Back button.
func (p *tab) goBack() {
	p.t.Helper()
	evaluate[bool](p, `(history.back(), true)`)
}

// waitWithout waits until the page has one text and lacks another.
func (p *tab) waitWithout(present, absent string) {
	p.t.Helper()
	p.waitUntil(`((text) => text.includes(%s) && !text.includes(%s))(`+inFront+`.innerText)`, present, absent)
}

// waitIn waits for texts in the part of the page that has this label.
func (p *tab) waitIn(label string, parts ...string) {
	p.t.Helper()
	p.waitUntil(`((e) => e && %s.every((part) => e.innerText.includes(part)))(document.querySelector(%s))`, parts, `[aria-label="`+label+`"]`)
}

// keyTo presses Tab until a control with this label, name or text has the focus and is enabled.
func (p *tab) keyTo(label string) {
	p.t.Helper()
	const is = `((e) => [e.ariaLabel, e.name, e.textContent].includes(%s))`
	p.waitUntil(`[...`+inFront+`.querySelectorAll('button, a, input, textarea')].filter((e) => e.ariaDisabled !== 'true').some(`+is+`)`, label)
	for range 40 {
		if evaluate[bool](p, is+`(document.activeElement)`, label) {
			return
		}
		p.press(kb.Tab)
	}
	p.t.Fatalf("Tab does not reach %q", label)
}

// wantTextOnAPhone checks that the page has made no element of a client's text, and that it fits a narrow screen.
func (p *tab) wantTextOnAPhone() {
	p.t.Helper()
	p.resize(375, 720)
	h.Equal(p.t, "elements made from text", evaluate[int](p, `document.querySelectorAll('body :is(script, img:not(.brand *))').length`), 0)
	p.waitUntil(`[...document.querySelectorAll('html, dialog[open], dialog .body')].every((e) => e.scrollWidth <= e.clientWidth)`)
	p.resize(1280, 720)
}

const markupText = `<img src=x>`
