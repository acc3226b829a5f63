package integration

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestConsoleKeepsHostileTextAsTextAndFitsAPhone(t *testing.T) {
	t.Parallel()
	const (
		markup  = `<img src=x onerror=alert(1)>`
		flipped = "safe\u202etxt.exe"
		shown   = "safe‹U+202E›txt.exe"
	)
	long := strings.Repeat("w", 3000)
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http"))
	b.MustCLI("copy", markup, long)
	b.MustCLI("describe", markup, markup+flipped)
	b.Connect(h.Login{ID: "__proto__"}).Subscribe(0, markup, "constructor")
	b.Connect(h.Login{ID: long}).Subscribe(0, long)
	publisher := b.Connect(h.Login{ID: markup})
	publisher.Retain(markup, "<script>alert(2)</script>"+long)
	keepPublishing(t, publisher, h.Message{Topic: markup}, h.Message{Topic: flipped}, h.Message{Topic: "constructor"})

	check := func(where string, parts ...string) {
		t.Helper()
		page.waitText(parts...)
		h.Equal(t, where+": elements made from text", evaluate[int](page, `document.querySelectorAll('body :is(script, img:not(.brand *))').length`), 0)
		h.Equal(t, where+": a bidi control is shown raw", evaluate[bool](page, `document.body.textContent.includes('\u202e')`), false)
		h.Equal(t, where+": pixels of sideways overflow", evaluate[int](page,
			`Math.max(0, ...[...document.querySelectorAll('html, dialog[open], dialog .body')].map((e) => e.scrollWidth - e.clientWidth))`), 0)
	}
	expected := map[string][]string{
		"": {"__proto__", "constructor", "alert(1)>"}, "rules": {markup}, "history": {markup}, "topics": {markup, shown},
		"clients": {markup, "__proto__"}, "drops": {markup, shown}, "explain": {"Ask about a message", "Matcher: words alone"}, "charts": {"Throughput"},
		"migrate": {markup, shown}, "bridges": {"No remote brokers"}, "unrouted": {"Nothing is unrouted"}, "quotas": {"No quotas"},
		"recorded": {"Nothing is recorded"}, "users": {"no logins"}, "bans": {"no logins"}, "tenants": {"no logins"},
	}
	for _, width := range []int{1366, 375} {
		page.resize(width, 800)
		for _, path := range consolePages {
			page.visit(path)
			check("page "+path, expected[path]...)
		}
	}
	page.visit("explain?" + url.Values{"topic": {markup}, "client": {flipped}}.Encode())
	check("an explanation", "2 clients would receive it", "__proto__", shown)
	page.visit("topics")
	page.click(markup)
	check("a topic", "<script>alert(2)</script>")
	page.visit("clients")
	page.click("__proto__")
	check("a client", "$vt/__proto__", markup)
	page.visit("rules")
	page.click("Edit r1")
	check("a form", "Only when")
	page.fill("[name=when]", "qos > 0")
	page.click("Preview")
	check("a preview", "Nothing has changed yet", markup)
}

func TestConsoleByKeyboard(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	page := openConsole(t, b.URL("http"))
	b.Connect(h.Login{ID: "display"}).Subscribe(0, "hall/temp")
	keepPublishing(t, b.Connect(h.Login{ID: "sensor"}), h.Message{Topic: "hall/temp"})
	const focused = `(({ariaLabel, title, textContent}) => ariaLabel || title || textContent)(document.activeElement)`
	tabTo := func(label string) {
		t.Helper()
		for range 40 {
			if page.press(kb.Tab); evaluate[string](page, focused) == label {
				h.Equal(t, "the outline of "+label, evaluate[string](page, `getComputedStyle(document.activeElement).outlineStyle`), "solid")
				return
			}
		}
		t.Fatalf("Tab does not reach %q", label)
	}

	page.waitText("display", "Try this rename")
	tabTo("sensor")
	page.press(kb.ArrowRight + kb.Enter)
	page.waitText("Rename this topic")
	page.press(kb.Escape)
	h.Equal(t, "the focus after the details", evaluate[string](page, focused), "hall/temp")

	page.press(kb.Enter)
	tabTo("Rename this topic")
	page.press(kb.Enter + kb.Escape)
	page.waitClosed()
	h.Equal(t, "the focus after the dialog", evaluate[string](page, focused), "Rename this topic")

	// Polling goes on behind the dialog, and must leave the typing alone.
	page.press(kb.Enter + kb.End + "era")
	b.Connect(h.Login{ID: "latecomer"}).Subscribe(0, "hall/temp")
	page.waitUntil(`document.querySelector('.node[title=latecomer]')`)
	page.press("ture" + kb.Enter)
	page.waitText("Nothing has changed yet")
	tabTo("Rename")
	page.press(kb.Enter)
	page.waitClosed()
	h.Contains(t, "the rules", b.MustCLI("rules"), "hall/temperature")

	const ground = `getComputedStyle(document.body).backgroundColor`
	light := evaluate[string](page, ground)
	page.click("Use the dark theme")
	page.reload()
	page.waitUntil(ground+` !== %s`, light)
}

func TestConsoleLogsInAndOutlivesTheBroker(t *testing.T) {
	t.Parallel()
	options := withAuth("", "")
	options.HTTP = true
	b := h.Start(t, options)
	address := b.Address("http")
	page := openConsole(t, "http://admin:"+passwordOf("admin")+"@"+address+"/#/clients", "net::ERR_")
	page.waitText("Live", "No clients yet")

	b.Stop()
	page.waitText("Reconnecting", "The broker does not answer")
	b.Options.Flags = []string{"--http", address}
	h.Eventually(t, "the HTTP port to be free", b.TryStart)
	b.Connect(asUser("alice", "returned"))
	page.waitText("Live", "returned")
	h.Equal(t, "alerts", evaluate[int](page, `document.querySelectorAll('[role=alert]').length`), 0)
}

func TestConsoleFilesAreForOperators(t *testing.T) {
	t.Parallel()
	options := withAuth("", "")
	options.HTTP = true
	b := h.Start(t, options)
	get := func(path, user, password, host string, header http.Header) httpAnswer {
		request, err := http.NewRequest(http.MethodGet, b.URL("http")+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		if request.Host, request.Header = host, header; user != "" {
			request.SetBasicAuth(user, password)
		}
		return httpDo(t, request)
	}
	asAdmin := func(path, host string, header http.Header) httpAnswer {
		return get(path, "admin", passwordOf("admin"), host, header)
	}

	for path, kind := range map[string]string{"/": "text/html", "/ui/main.js": "text/javascript", "/ui/css/map.css": "text/css"} {
		anonymous := httpGet(t, b, path)
		h.Equal(t, path+" with no login", anonymous.status, http.StatusUnauthorized)
		h.Contains(t, "the challenge", anonymous.header.Get("WWW-Authenticate"), "Basic")
		h.Equal(t, path+" with a wrong password", get(path, "admin", "wrong", "", http.Header{}).status, http.StatusUnauthorized)
		h.Equal(t, path+" for a user", get(path, "alice", passwordOf("alice"), "", http.Header{}).status, http.StatusForbidden)
		h.Equal(t, path+" under another host name", asAdmin(path, "other.example", http.Header{}).status, http.StatusForbidden)
		h.Equal(t, path+" from another site", asAdmin(path, "", http.Header{"Origin": {"http://other.example"}}).status, http.StatusForbidden)

		file := asAdmin(path, "", http.Header{})
		h.Equal(t, path+" for an operator", file.status, http.StatusOK)
		h.Contains(t, "its type", file.header.Get("Content-Type"), kind)
		h.Equal(t, "sniffing", file.header.Get("X-Content-Type-Options"), "nosniff")
		h.Contains(t, "its policy", file.header.Get("Content-Security-Policy"),
			"default-src 'none'", "script-src 'self';", "style-src 'self';", "frame-ancestors 'none'", "require-trusted-types-for 'script'")
		h.Equal(t, path+" unchanged", asAdmin(path, "", http.Header{"If-None-Match": {file.header.Get("ETag")}}).status, http.StatusNotModified)
	}
	for _, path := range []string{"/ui/css", "/ui/missing.js", "/missing"} {
		h.Equal(t, path, asAdmin(path, "", http.Header{}).status, http.StatusNotFound)
	}
}
