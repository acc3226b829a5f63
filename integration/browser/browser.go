// Package browser drives a headless browser for the console's tests.
// That is Chromium, or Firefox where the environment variable VTMQ_BROWSER is "firefox".
package browser

import (
	"os"
	"testing"
)

// A Window shows one page. Each call gives up after harness.Timeout.
type Window interface {
	Navigate(url string) error
	Reload() error
	// Resize sets the size of the page, in CSS pixels.
	Resize(width, height int) error
	// Evaluate runs JavaScript, and returns its value as JSON.
	Evaluate(script string) ([]byte, error)
	Click(x, y float64) error
	// Tap touches the screen with a finger.
	Tap(x, y float64) error
	// Press types text, in which the constants of chromedp's package kb stand for the other keys.
	Press(keys string) error
	// Screenshot returns a PNG image.
	Screenshot() ([]byte, error)
}

// Open makes an empty window, which closes with the test. Whatever the page logs, its errors included,
// goes to logged. The test is skipped if the browser is not installed.
func Open(t *testing.T, logged func(text string)) Window {
	t.Helper()
	switch name := os.Getenv("VTMQ_BROWSER"); name {
	case "", "chromium":
		return openChromium(t, logged)
	case "firefox":
		return openFirefox(t, logged)
	default:
		t.Fatalf("VTMQ_BROWSER is %q, and must be chromium or firefox", name)
		return nil
	}
}
