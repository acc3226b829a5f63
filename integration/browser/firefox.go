package browser

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/vtmq/vtmq/integration/harness"
)

const firefoxPreferences = `user_pref("ui.prefersReducedMotion", 1);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

// A firefoxWindow has a Firefox to itself, because only one window of each can have the focus.
type firefoxWindow struct {
	bidi *bidi
	id   string
}

func openFirefox(t *testing.T, logged func(string)) *firefoxWindow {
	t.Helper()
	connection, err := dialBiDi(t, startFirefox(t), logged)
	if err != nil {
		t.Fatalf("connect to firefox: %v", err)
	}
	created, err := call[struct{ Context string }](connection, "browsingContext.create", params{"type": "tab"})
	if err != nil {
		t.Fatal(err)
	}
	return &firefoxWindow{bidi: connection, id: created.Context}
}

// startFirefox returns the address at which it takes commands.
func startFirefox(t *testing.T) string {
	t.Helper()
	program := harness.Program(t, "firefox")
	// Not t.TempDir, which fails the test if a dying child process still writes there.
	profile, err := os.MkdirTemp("", "vtmq-firefox")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	cmd := exec.Command(program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0")
	cmd.Env = append(os.Environ(), "HOME="+profile)
	output, err := cmd.StderrPipe()
	if err = errors.Join(err, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxPreferences), 0o600), cmd.Start()); err != nil {
		t.Fatalf("start firefox: %v", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if address, found := strings.CutPrefix(lines.Text(), "WebDriver BiDi listening on "); found {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return address
		}
	}
	t.Fatal("firefox ended before it listened")
	return ""
}

func (w *firefoxWindow) do(method string, p params) error {
	p["context"] = w.id
	_, err := call[struct{}](w.bidi, method, p)
	return err
}

func (w *firefoxWindow) Navigate(url string) error {
	return w.do("browsingContext.navigate", params{"url": url, "wait": "complete"})
}

func (w *firefoxWindow) Reload() error {
	return w.do("browsingContext.reload", params{"wait": "complete"})
}

func (w *firefoxWindow) Resize(width, height int) error {
	return w.do("browsingContext.setViewport", params{"viewport": params{"width": width, "height": height}})
}

type evaluation[Value any] struct {
	Result           Value
	ExceptionDetails *struct{ Text string }
}

func (w *firefoxWindow) Evaluate(script string) ([]byte, error) {
	target := params{"context": w.id}
	value, err := call[evaluation[json.RawMessage]](w.bidi, "script.evaluate",
		params{"target": target, "expression": script, "awaitPromise": false, "resultOwnership": "root"})
	if err != nil {
		return nil, err
	}
	if value.ExceptionDetails != nil {
		return nil, errors.New(value.ExceptionDetails.Text)
	}
	// BiDi has an encoding of its own for values, so the page is asked to make JSON of this one.
	text, err := call[evaluation[struct{ Value string }]](w.bidi, "script.callFunction", params{"target": target, "awaitPromise": false,
		"functionDeclaration": "(value) => JSON.stringify(value ?? null)", "arguments": []json.RawMessage{value.Result}})
	return []byte(text.Result.Value), err
}

func (w *firefoxWindow) Click(x, y float64) error { return w.point("mouse", x, y) }
func (w *firefoxWindow) Tap(x, y float64) error   { return w.point("touch", x, y) }

func (w *firefoxWindow) point(device string, x, y float64) error {
	return w.perform(params{"type": "pointer", "id": device, "parameters": params{"pointerType": device}, "actions": []params{
		{"type": "pointerMove", "x": int(x), "y": int(y)}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0},
	}})
}

// webDriverKeys gives the keys that are not text the codes that WebDriver has for them.
var webDriverKeys = strings.NewReplacer(kb.Backspace, "\ue003", kb.Tab, "\ue004", kb.Enter, "\ue006", "\n", "\ue006", kb.Escape, "\ue00c",
	kb.PageUp, "\ue00e", kb.PageDown, "\ue00f", kb.End, "\ue010", kb.Home, "\ue011",
	kb.ArrowLeft, "\ue012", kb.ArrowUp, "\ue013", kb.ArrowRight, "\ue014", kb.ArrowDown, "\ue015", kb.Delete, "\ue017")

func (w *firefoxWindow) Press(keys string) error {
	actions := []params{}
	for _, key := range webDriverKeys.Replace(keys) {
		actions = append(actions, params{"type": "keyDown", "value": string(key)}, params{"type": "keyUp", "value": string(key)})
	}
	return w.perform(params{"type": "key", "id": "keyboard", "actions": actions})
}

func (w *firefoxWindow) perform(source params) error {
	return w.do("input.performActions", params{"actions": []params{source}})
}

func (w *firefoxWindow) Screenshot() ([]byte, error) {
	image, err := call[struct{ Data []byte }](w.bidi, "browsingContext.captureScreenshot", params{"context": w.id})
	return image.Data, err
}
