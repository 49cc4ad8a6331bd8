package extras

import (
	"net/url"

	"ecad/internal/codec"
)

// Request is what an action says of its HTTP request. The zero value is a POST to the sink's url.
type Request struct {
	Method []byte
	// Path and Query are percent-encoded, as package urlpart makes them.
	Path, Query []byte
	NoBody      bool
}

func (q *Request) isZero() bool { return len(q.Method)+len(q.Path)+len(q.Query) == 0 && !q.NoBody }

const noBodyFlag = 1

// appendAsHeader adds a header without a name, which no rule can give. Its value is Method, Path and Query, each after
// its length, and a byte of flags.
func (q *Request) appendAsHeader(dst []byte) []byte {
	if q.isZero() {
		return dst
	}
	var flags byte
	if q.NoBody {
		flags = noBodyFlag
	}
	value := codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(make([]byte, 0, 128), q.Method), q.Path), q.Query)
	return AppendHeader(dst, "", append(value, flags))
}

// cutRequest takes what appendAsHeader wrote, if anything, off the front of the headers.
func cutRequest(headers []byte) (_ Request, rest []byte) {
	if len(headers) == 0 || headers[0] != 0 {
		return Request{}, headers
	}
	outer := codec.NewReader(headers[1:])
	r := codec.NewReader(outer.Bytes())
	return Request{Method: r.Bytes(), Path: r.Bytes(), Query: r.Bytes(), NoBody: r.Byte()&noBodyFlag != 0}, outer.Rest()
}

// Target is a Request as people and programs are shown it. It has nothing of the sink's url, which may be secret.
type Target struct {
	Method string     `json:"method,omitempty"`
	Path   string     `json:"path,omitempty"` // percent-encoded
	Params url.Values `json:"params,omitempty"`
}

// Target is the zero value for an action that sets no method, path or params.
func (q *Request) Target() Target {
	target := Target{Method: string(q.Method), Path: string(q.Path)}
	if len(q.Query) > 0 {
		target.Params, _ = url.ParseQuery(string(q.Query)) // ecad has encoded it
	}
	return target
}

// Line is such as "PUT /people/7?notify=false", or empty for the zero value.
func (t Target) Line() string {
	rest := t.Path
	if len(t.Params) > 0 {
		rest += "?" + t.Params.Encode()
	}
	switch {
	case rest == "":
		return t.Method
	case t.Method == "":
		return "POST " + rest
	}
	return t.Method + " " + rest
}
