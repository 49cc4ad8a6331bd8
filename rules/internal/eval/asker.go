package eval

import (
	"time"

	"ecad/change"
)

// Asker answers query and get lookups. A call blocks all rules. Its errors go into dead letters, so they must hold no
// secrets.
type Asker interface {
	// Query runs a read-only statement on the source, and returns a list of rows.
	Query(*Query) (change.Value, error)
	// Get returns the JSON reply to an HTTP GET.
	Get(*Request) (change.Value, error)
}

// Asking names the rule and the lookup that make a call. Timeout includes retries.
type Asking struct {
	Rule, Lookup string
	Timeout      time.Duration
}

// Query is a statement with the database's own placeholders.
type Query struct {
	Asking
	SQL  string
	Args []change.Value
	// After is the transaction being handled, whose writes the statement must see. Its ID may be empty.
	After change.Commit
}

// Request is an HTTP GET. The URL and the headers may be secret.
type Request struct {
	Asking
	URL     string
	Path    []change.Value // segments after the URL's own
	Params  []Param
	Headers []Header
}

// Param belongs in the query string.
type Param struct {
	Name  string
	Value change.Value
}

// Header is a request's header.
type Header struct{ Name, Value string }
