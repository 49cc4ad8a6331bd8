package e2e

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

// jsonOf keeps every digit of a number. It is empty for a node that is absent.
func jsonOf(node *yaml.Node) string {
	var parts []string
	for _, child := range node.Content {
		parts = append(parts, jsonOf(child))
	}
	switch {
	case node.IsZero():
		return ""
	case node.Kind == yaml.SequenceNode:
		return "[" + strings.Join(parts, ",") + "]"
	case node.Kind == yaml.MappingNode:
		var members []string
		for pair := range slices.Chunk(parts, 2) {
			members = append(members, pair[0]+":"+pair[1])
		}
		return "{" + strings.Join(members, ",") + "}"
	case slices.Contains([]string{"!!int", "!!float", "!!bool", "!!null"}, node.ShortTag()):
		return node.Value
	}
	text, _ := json.Marshal(node.Value)
	return string(text)
}

// same is JSON equality in which 1.0 equals 1, true does not, and "<any>" equals anything.
func same(want, got json.RawMessage) bool {
	var wantText, gotText string
	var wantList, gotList []json.RawMessage
	var wantMap, gotMap map[string]json.RawMessage
	switch {
	case want[0] == '"' && json.Unmarshal(want, &wantText) == nil:
		return wantText == "<any>" || got[0] == '"' && json.Unmarshal(got, &gotText) == nil && wantText == gotText
	case want[0] == '[' && json.Unmarshal(want, &wantList) == nil:
		return got[0] == '[' && json.Unmarshal(got, &gotList) == nil && slices.EqualFunc(wantList, gotList, same)
	case want[0] == '{' && json.Unmarshal(want, &wantMap) == nil:
		return got[0] == '{' && json.Unmarshal(got, &gotMap) == nil && maps.EqualFunc(wantMap, gotMap, same)
	}
	wantNumber, isNumber := new(big.Rat).SetString(string(want))
	if gotNumber, ok := new(big.Rat).SetString(string(got)); isNumber && ok {
		return wantNumber.Cmp(gotNumber) == 0
	}
	return string(want) == string(got)
}

func sameLists(want, got []string, anyOrder bool) bool {
	left := slices.Clone(got)
	for _, item := range want {
		at := slices.IndexFunc(left, func(other string) bool { return same([]byte(item), []byte(other)) })
		if at < 0 || at > 0 && !anyOrder {
			return false
		}
		left = slices.Delete(left, at, at+1)
	}
	return len(left) == 0
}

func TestComparisonOfCases(t *testing.T) {
	for _, c := range []struct {
		want, got string
		anyOrder  bool
		same      bool
	}{
		{`1.0 {"a":["x",null]}`, `1 {"a":["x",null]}`, false, true},
		{`"<any>"`, `[1]`, false, true},
		{`1 2`, `2 1`, true, true},
		{`1 2`, `2 1`, false, false},
		{`1 1`, `1 2`, true, false},
		{`1`, `1 1`, true, false},
		{`true`, `1`, false, false},
		{`"1"`, `1`, false, false},
		{`[]`, `null`, false, false},
		{`{"a":1}`, `{"a":1,"b":2}`, false, false},
		{`12345678901234567890123.456`, `12345678901234567890123.457`, false, false},
	} {
		if sameLists(strings.Fields(c.want), strings.Fields(c.got), c.anyOrder) != c.same {
			t.Errorf("wrong verdict on %+v", c)
		}
	}
}
