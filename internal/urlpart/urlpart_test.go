package urlpart

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"ecad/change"
)

func TestExtend(t *testing.T) {
	path := AppendSegment(AppendSegment(nil, change.TextValue("a/b c+é")), change.IntValue(7))
	query := AppendParam(AppendParam(nil, "none", change.Value{}), "t g", change.ListValue([]change.Value{change.TextValue("x&y=1"), {}, change.IntValue(2)}))
	const rest = "/a%2Fb%20c%2B%C3%A9/7?"
	for base, want := range map[string]string{
		"http://api.example":              "http://api.example" + rest,
		"http://api.example/":             "http://api.example" + rest,
		"http://api.example/v1/":          "http://api.example/v1" + rest,
		"http://api.example/a%2Fb?key=1;": "http://api.example/a%2Fb" + rest + "key=1;&",
	} {
		parsed, _ := url.Parse(base)
		if got := Extend(parsed, path, query).String(); got != want+"t+g=x%26y%3D1&t+g=2" {
			t.Errorf("%s became %s", base, got)
		}
		if got := Extend(parsed, nil, nil).String(); got != base {
			t.Errorf("with nothing added, %s became %s", base, got)
		}
	}
}

func FuzzAValueStaysInItsPlace(f *testing.F) {
	for _, seed := range []string{"", ".", "..", "...", "../admin", "%2e%2e", "//other.example", "@other.example", `..\x`, "a?b=c#d", "a\r\nX: y", "..;", "\xff\x00"} {
		f.Add(seed)
	}
	base, _ := url.Parse("https://api.example/v1/?key=1")
	f.Fuzz(func(t *testing.T, text string) {
		value := change.TextValue(text)
		if refused := CheckSegment(value) != nil; refused != slices.Contains([]string{"", ".", ".."}, text) {
			t.Fatalf("%q: refused is %v", text, refused)
		} else if refused {
			return
		}
		read, err := url.Parse(Extend(base, AppendSegment(nil, value), AppendParam(nil, "q", value)).String())
		if err != nil {
			t.Fatal(err)
		}
		segment, _ := strings.CutPrefix(read.EscapedPath(), "/v1/")
		if params := read.Query(); read.Host != base.Host || read.Path != "/v1/"+text || strings.ContainsAny(segment, `/\;`) || len(params) != 2 || params.Get("q") != text {
			t.Fatalf("%q gave %s", text, read)
		}
	})
}
