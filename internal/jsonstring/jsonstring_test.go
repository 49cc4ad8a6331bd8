package jsonstring

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEnd(f *testing.F) {
	for length := range 18 { // so that each byte of interest comes at each place in a word
		for _, rest := range []string{``, `"`, `\`, `\"`, `\\"\n`, `\""`, "\xa2\xdc#]é\"", `","a\b":"and more"`} {
			f.Add(strings.Repeat("x", length) + rest)
		}
	}
	inside := regexp.MustCompile(`^(?s:[^"\\]|\\.)*"`)
	f.Fuzz(func(t *testing.T, text string) {
		found, want := inside.FindString(text), -1
		if found != "" {
			want = len(found)
		}
		if end, hasEscapes := End([]byte(`"`+text), 1); end != want || hasEscapes != strings.Contains(found, `\`) {
			t.Fatalf("%q ends at %d, not at %d; has escapes: %v", text, want, end, hasEscapes)
		}
	})
}

func FuzzAppendText(f *testing.F) {
	for _, seed := range []string{``, `plain é`, `\"\\\/\b\f\n\r\t`, `\u00e9\u0000`, `\ud83d\ude00!`, `\ud83d\u0041`, `\ude00`, `\u12`, `end\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, escaped string) {
		got := AppendText([]byte(">"), []byte(escaped))
		var want string
		if utf8.ValidString(escaped) && json.Unmarshal([]byte(`"`+escaped+`"`), &want) == nil && string(got) != ">"+want {
			t.Fatalf("got %q, want >%q", got, want)
		}
	})
}
