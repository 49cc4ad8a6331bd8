package rules_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAnEmptyKeyIsLeftOutOfTheEvent(t *testing.T) {
	f := run(t, `rules:
  - {name: keyed, on: {table: orders}, do: {sink: out, key: '""', data: 0}}
  - {name: grouped, on: {table: orders}, by: '""', do: {sink: out, data: 0}}`)
	f.commit(insert(orders, "1 0 a"))
	outputs := f.Take()
	if len(outputs) != 2 {
		t.Fatalf("%d actions", len(outputs))
	}
	for _, output := range outputs {
		if a := output.Action; !json.Valid(a.Body) || !strings.HasSuffix(string(a.Body), `"position":"0/1","data":0}`) || len(a.Key) > 0 || string(a.Data()) != "0" {
			t.Errorf("key %q, body %s", a.Key, a.Body)
		}
	}
}
