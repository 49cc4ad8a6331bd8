package runtime

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"ecad/change"
)

// MaxWaiting bounds the keys that an Inspector describes.
const MaxWaiting = 100

// Waiting is one thing that a rule has pending.
type Waiting struct {
	// Key is the value of by, written as in an action's key. It is empty if the rule has only one key.
	Key string `json:"key"`
	// State is one word, such as open, waiting, firing, debouncing, quiet or scheduled.
	State string `json:"state"`
	// For says in a few words what must happen next.
	For   string    `json:"for"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Data is what the rule holds, in the form of its default data.
	Data json.RawMessage `json:"data,omitempty"`
}

// Inspector describes what is pending under the keys. With no keys, it describes the first MaxWaiting. To ask for a
// group or a row key that is a map of one entry, pass that entry's value.
type Inspector func(keys []change.Value) []Waiting

// ParseKeys returns the distinct values that a person may mean by a key's text.
func ParseKeys(text string) []change.Value {
	keys := valuesOfText(text)
	if value, err := change.ParseJSON([]byte(text)); err == nil {
		keys = append(keys, valuesOfJSON(value)...)
	}
	slices.SortFunc(keys, change.Compare)
	return slices.CompactFunc(keys, change.Equal)
}

func valuesOfText(text string) []change.Value {
	all := []change.Value{change.TextValue(text)}
	for _, parse := range []func(string) (change.Value, bool){change.ParseTime, change.ParseTimeOfDay} {
		if value, ok := parse(text); ok {
			all = append(all, value)
		}
	}
	if raw, err := base64.StdEncoding.DecodeString(text); err == nil {
		all = append(all, change.BytesValue(raw))
	}
	return all
}

// maxCombinations bounds the combinations of a composite key's parts.
const maxCombinations = 1024

// valuesOfJSON returns the values whose JSON this may be, since JSON writes times and bytes as text.
func valuesOfJSON(value change.Value) []change.Value {
	parts, join := value.Items(), change.ListValue
	switch value.Kind() {
	case change.TextKind:
		return valuesOfText(value.Text())
	case change.MapKind:
		var names []string
		for _, entry := range value.Entries() {
			names = append(names, entry.Key.Text())
			parts = append(parts, entry.Value)
		}
		join = func(values []change.Value) change.Value { return change.MapValue(names, values) }
	case change.ListKind:
	default:
		return []change.Value{value}
	}
	combinations := [][]change.Value{nil}
	for _, part := range parts {
		var longer [][]change.Value
		for _, candidate := range valuesOfJSON(part) {
			for _, start := range combinations {
				longer = append(longer, append(slices.Clip(start), candidate))
			}
		}
		combinations = longer[:min(len(longer), maxCombinations)]
	}
	all := make([]change.Value, len(combinations))
	for i, combination := range combinations {
		all[i] = join(combination)
	}
	return all
}
