// Package console holds the page at /. It is static, and gets all that it shows from the HTTP API.
package console

import (
	"embed"
	"net/http"
	"path"
)

//go:embed static
var files embed.FS

// policy lets the page use its own origin only, and makes the browser refuse any text that is assigned as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A system's own table of types may be wrong, and a browser refuses a module of another type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Page is the name of the file for /.
const Page = "index.html"

// Serve sends a file, and reports whether there is one of that name.
func Serve(w http.ResponseWriter, name string) bool {
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		return false
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	_, _ = w.Write(content) // the client has gone
	return true
}
