package inlineyaml

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ecad/change"
	"ecad/internal/config"
)

func TestTextReadsBackAndIsPrintable(t *testing.T) {
	odd := rapid.SampledFrom([]string{"", "null", "Null", "1", "1e3", "<any>", "<<", "~", "a: b", "a #b", "!x", "\x1b[2J", "\u202e", "\u2028", "\u00a0", "\ufeff", "\u0085", "a  b", "a "})
	texts := rapid.OneOf(odd, rapid.String(), rapid.StringMatching(`[a-c_./@ -]{1,6}`))
	rapid.Check(t, func(t *rapid.T) {
		name, value := change.AppendJSONString(nil, texts.Draw(t, "name")), change.AppendJSONString(nil, texts.Draw(t, "value"))
		document := "{" + string(name) + ":[" + string(value) + ",1.50,12345678901234567890123,null,true,{},[]]}"
		written := JSON([]byte(document))
		if strings.ContainsFunc(written, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q is not printable", written)
		}
		read, mistakes := config.Decode[config.Data]("f", []byte(written), nil)
		if mistakes != nil {
			t.Fatalf("%s: %v", written, mistakes)
		}
		if again := string(AppendJSON(nil, *read)); again != document || IsWildcard(read.Fields[0].Value.Items[0]) {
			t.Fatalf("%s became %s through %s", document, again, written)
		}
	})
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("é → \x1b[H\r\n\u202e'\u009b"), `é → \x1b[H\r\n\u202e'\u009b`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
