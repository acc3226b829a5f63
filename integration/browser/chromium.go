package browser

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/vtmq/vtmq/integration/harness"
)

// chromium is shared by the tests that run at once, since starting it costs more than a test does.
var chromium struct {
	sync.Mutex
	users int
	ctx   context.Context
	stop  context.CancelFunc
}

func useChromium(t *testing.T) context.Context {
	t.Helper()
	program := harness.Program(t, "chromium")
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

// A chromiumWindow is driven through the DevTools protocol.
type chromiumWindow struct{ ctx context.Context }

func openChromium(t *testing.T, logged func(string)) *chromiumWindow {
	t.Helper()
	// A tab behind another would be hidden, and would not poll.
	ctx, closeTab := chromedp.NewContext(useChromium(t), chromedp.WithNewWindow(true))
	var reading sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("open a window: %v", err)
	}
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type != "debug" {
				logged(m.String())
			}
		}
	})
	return &chromiumWindow{ctx}
}

func run[T any](w *chromiumWindow, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(w.ctx, harness.Timeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (w *chromiumWindow) do(action chromedp.Action[chromedp.Void]) error {
	_, err := run(w, action)
	return err
}

func (w *chromiumWindow) Navigate(url string) error { return w.do(chromedp.Navigate(url)) }
func (w *chromiumWindow) Reload() error             { return w.do(chromedp.Reload()) }
func (w *chromiumWindow) Click(x, y float64) error  { return w.do(chromedp.MouseClickXY(x, y)) }
func (w *chromiumWindow) Tap(x, y float64) error    { return w.do(chromedp.TapXY(x, y)) }
func (w *chromiumWindow) Press(keys string) error   { return w.do(chromedp.KeyEvent(keys)) }

func (w *chromiumWindow) Resize(width, height int) error {
	return w.do(chromedp.EmulateViewport(int64(width), int64(height)))
}

func (w *chromiumWindow) Evaluate(script string) ([]byte, error) {
	value, err := run(w, chromedp.Evaluate[[]byte](script))
	if len(value) == 0 {
		value = []byte("null") // for undefined, which JSON lacks
	}
	return value, err
}

func (w *chromiumWindow) Screenshot() ([]byte, error) { return run(w, chromedp.CaptureScreenshot()) }
