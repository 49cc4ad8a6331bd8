package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Lookup is one name under with: exactly one of Row, Rows, Value, Query and Get.
type Lookup struct {
	At      Place
	Row     Located[string] `key:"row" help:"A table: the one row for which where holds, or null."`
	Rows    Located[string] `key:"rows" help:"A table: the rows for which where holds, in key order."`
	Where   *Expr           `key:"where" help:"The condition on a row, which it sees as it. Default: true."`
	Value   *Expr           `key:"value" help:"An expression."`
	Query   Located[string] `key:"query" help:"Read-only SQL for the source, with its own placeholders: a list of rows."`
	Args    []Expr          `key:"args" help:"The values of the query's placeholders."`
	Get     Located[Secret] `key:"get" help:"An http or https URL: its JSON reply."`
	Path    []Expr          `key:"path" help:"An expression for each segment after the URL."`
	Params  Map[Expr]       `key:"params" help:"Values for the URL's query string."`
	Headers Map[Secret]     `key:"headers" help:"More request headers."`
	Timeout Duration        `key:"timeout" help:"How long a query or a get may take, retries included. Default: 2s."`
}

var (
	// keywords cannot be used as names. The first, "it", is the row that where tests.
	keywords   = strings.Fields("it null nil true false and or not in let if else contains matches startsWith endsWith")
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
)

func validateLookups(lookups Map[Lookup], mistakes *Errors) {
	for _, entry := range lookups {
		if !identifier.MatchString(entry.Name) || slices.Contains(keywords, entry.Name) {
			mistakes.Add(entry.At, "expressions cannot read a lookup named %q; use letters, digits and _, and no keyword", entry.Name)
		}
		if entry.Value.At.Line > 0 {
			entry.Value.validate(mistakes)
		}
	}
}

func (l *Lookup) validate(mistakes *Errors) {
	row, rows, query, get := l.Row.At.Line > 0, l.Rows.At.Line > 0, l.Query.At.Line > 0, l.Get.At.Line > 0
	requireOne("a lookup", l.At, mistakes,
		form{"row", row}, form{"rows", rows}, form{"value", l.Value != nil}, form{"query", query}, form{"get", get})
	for _, key := range []struct {
		name, owner string
		stray       bool
	}{
		{"where", "row or rows", l.Where != nil && !row && !rows},
		{"args", "query", l.Args != nil && !query},
		{"path", "get", l.Path != nil && !get},
		{"params", "get", l.Params != nil && !get},
		{"headers", "get", l.Headers != nil && !get},
		{"timeout", "query or get", l.Timeout != 0 && !query && !get},
	} {
		if key.stray {
			mistakes.Add(l.At, "%s goes with %s; remove it", key.name, key.owner)
		}
	}
	if (row || rows) && l.Row.Value+l.Rows.Value == "" {
		mistakes.Add(l.At, "row and rows must name a table")
	}
	if query && strings.TrimSpace(l.Query.Value) == "" {
		mistakes.Add(l.Query.At, "query must be a statement, such as select score from credit where id = $1")
	}
	if address, err := url.Parse(string(l.Get.Value)); get && (err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https") {
		mistakes.Add(l.Get.At, "get must be an http or https URL; values go under path and params")
	}
	for _, header := range l.Headers {
		if !headerName.MatchString(header.Name) {
			mistakes.Add(header.At, "%q cannot be the name of a header", header.Name)
		} else if strings.ContainsFunc(string(header.Value), func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			mistakes.Add(header.At, "the header %s holds a line break or another control character; remove it", header.Name)
		}
	}
}
