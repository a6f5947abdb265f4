package monitor

import (
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"slices"
)

//go:embed page
var embedded embed.FS

var page, _ = fs.Sub(embedded, "page")

// contentPolicy lets the page load its own files and nothing else, and makes
// the browser refuse any attempt to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Serves reports whether [Monitor.Handler] answers the path that is this one segment.
func Serves(segment string) bool {
	file, err := fs.Stat(page, segment)
	return err == nil && !file.IsDir() || slices.Contains([]string{"", "status.json", "metrics", "healthz"}, segment)
}

// Handler serves the page, the metrics and the health check.
func (m *Monitor) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /metrics", m.metricsHandler())
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(m.status())
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer") // The address may hold the token.
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
