package ruletest

import (
	"testing"

	"ecad/internal/authoring/inlineyaml"
)

func TestHeadersCompareAsText(t *testing.T) {
	sent := inlineyaml.FromJSON([]byte(`{"v":"7","key":"{\"id\":1}"}`)).Fields
	for expected, want := range map[string]string{
		`{"v":7,"key":{"id":1},"other":null}`: "",
		`{"v":8,"key":{"id":1}}`:              `headers.v is "7", not 8`,
		`{"v":null,"key":{"id":1}}`:           `headers.v is "7", not null`,
		`{"v":7}`:                             "headers also has key; expect it, or add ...: <any>",
	} {
		if got := textsDifference("headers", inlineyaml.FromJSON([]byte(expected)), sent); got != want {
			t.Errorf("%s: got %q, want %q", expected, got, want)
		}
	}
}
