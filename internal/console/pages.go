package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed ui
var ui embed.FS

// contentPolicy lets the page run only the embedded files, and bars every DOM call that parses
// text as markup. Clients choose the topics and IDs that it shows to an operator.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes stands in for the system's table, which can give .js a type that browsers will not run.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// page serves one file of the web console.
func (s *Server) page(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")

	if _, status, err := s.operator(w, r); err != nil {
		// A browser always asks once without a login, which is not worth a line.
		if _, _, given := r.BasicAuth(); given {
			s.Log.Warn("console login refused", "address", s.source(r), "cause", fmt.Sprintf("%.256s", err))
		}
		http.Error(w, err.Error(), status)
		return
	}

	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := ui.ReadFile("ui/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	// Revalidating keeps an upgraded broker from meeting its predecessor's scripts.
	header.Set("Cache-Control", "private, no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
