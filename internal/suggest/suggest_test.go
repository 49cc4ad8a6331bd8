package suggest

import (
	"strings"
	"testing"
)

func TestOnlyANearNameIsSuggested(t *testing.T) {
	many := strings.Fields("abs min max sum new lower upper filter format total status customer_id created_at t größe")
	for name, meant := range map[string]string{
		"sha256": "", "omit": "", "hmac": "", "merge": "", "x": "", "": "", "avg": "", "deleted_by": "", "minimum": "",
		"lowr": "lower", "nwe": "new", "stauts": "status", "TOTAL": "total", "customer": "customer_id", "createdAt": "created_at",
		"lowercase": "lower", "tt": "t", "größ": "größe",
	} {
		want := ""
		if meant != "" {
			want = `; did you mean "` + meant + `"?`
		}
		if got := Hint(name, many); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
	if got := Hint("omit", []string{"min", "max"}); got != "; choose from: min, max" {
		t.Errorf("of few names, got %q", got)
	}
}
