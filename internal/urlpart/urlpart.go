// Package urlpart puts values from rows into a URL's path and query, so that each stays one segment or one parameter.
package urlpart

import (
	"fmt"
	"net/url"
	"strings"

	"ecad/change"
)

// CheckSegment says why a value cannot be a segment of a path, or returns nil.
func CheckSegment(value change.Value) error {
	if kind := value.Kind(); kind == change.NullKind || kind == change.ListKind || kind == change.MapKind {
		return fmt.Errorf("a segment must be text, a number or another single value, but this is %s", describe[kind])
	}
	if text := value.String(); text == "" || text == "." || text == ".." {
		return fmt.Errorf("a segment cannot be %q, since the request would go to another path", text)
	}
	return nil
}

var describe = map[change.Kind]string{change.NullKind: "null", change.ListKind: "a list", change.MapKind: "a map"}

// AppendSegment adds a slash and a value that has passed CheckSegment.
func AppendSegment(path []byte, value change.Value) []byte {
	return append(append(path, '/'), escape(value.String())...)
}

// AppendParam adds to a query string. Null is left out, and a list repeats its name.
func AppendParam(query []byte, name string, value change.Value) []byte {
	values := []change.Value{value}
	if value.Kind() == change.ListKind {
		values = value.Items()
	}
	for _, value := range values {
		if value.IsNull() {
			continue
		}
		if len(query) > 0 {
			query = append(query, '&')
		}
		query = append(query, url.QueryEscape(name)+"="+url.QueryEscape(value.String())...)
	}
	return query
}

// escape leaves only letters, digits and -._~ as they are. url.PathEscape would leave + and others, which some servers interpret.
func escape(segment string) string { return strings.ReplaceAll(url.QueryEscape(segment), "+", "%20") }

// Extend returns a URL with what AppendSegment and AppendParam made after its own path and query.
func Extend(base *url.URL, path, query []byte) *url.URL {
	extended := *base
	if len(path) > 0 {
		extended.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + string(path)
		extended.Path, _ = url.PathUnescape(extended.RawPath) // both parts are well escaped
	}
	if len(query) > 0 && base.RawQuery != "" {
		extended.RawQuery += "&"
	}
	extended.RawQuery += string(query)
	return &extended
}
