package ordered

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ecad/change"
)

func randomValue(r *rand.Rand, depth int) change.Value {
	text := func() string {
		var out strings.Builder
		for range r.IntN(4) {
			out.WriteByte("\x00\x01a\xff"[r.IntN(4)])
		}
		return out.String()
	}
	switch r.IntN(9 + depth) {
	case 0:
		return []change.Value{{}, change.BoolValue(true), change.BoolValue(false), change.IntValue(math.MinInt64)}[r.IntN(4)]
	case 1:
		return change.IntValue(r.Int64N(240) - 120)
	case 2, 3:
		exponents := []int{0, 0, 0, 1, -1, 38, 39, 40, -40, -41, -42, 255, 256, -257, 70000, -70000, 999999990}
		digits := []string{"0", "1", "10", "1.0", "1.01", "1.1", "9.9", "9.99", "1.00000000000000000000000001", "123456789012345678901"}
		value, _ := change.ParseNumber(fmt.Sprintf("%s%se%d", "-"[r.IntN(2):], digits[r.IntN(len(digits))], exponents[r.IntN(len(exponents))]))
		return value
	case 4:
		floats := []float64{0, math.Copysign(0, -1), 1, 1.1, -1.1, 1e38, 1e256, 5e-324, math.Inf(1), math.Inf(-1), math.NaN(), 1 << 62}
		return change.FloatValue(floats[r.IntN(len(floats))])
	case 5:
		return change.TextValue(text())
	case 6:
		return change.BytesValue([]byte(text()))
	case 7:
		return change.TimeValue(time.Unix(r.Int64N(5)-2, r.Int64N(3)*499_999_999))
	case 8:
		return change.DurationValue(time.Duration(r.Int64N(7)-3) * 700 * time.Millisecond)
	case 9:
		return change.MapValue([]string{"b" + text(), "a"}, []change.Value{randomValue(r, 0), change.IntValue(1)})
	}
	items := make([]change.Value, r.IntN(3))
	for i := range items {
		items[i] = randomValue(r, depth-1)
	}
	return change.ListValue(items)
}

func TestKeysSortAsValuesDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	values, keys := make([]change.Value, 700), make([][]byte, 700)
	for i := range values {
		values[i] = randomValue(r, 3)
		keys[i] = Append(nil, values[i])
	}
	for i, a := range values {
		for j, b := range values {
			want := cmp.Compare(change.Compare(a, b), 0)
			if got := bytes.Compare(keys[i], keys[j]); got != want || want != 0 && bytes.HasPrefix(keys[i], keys[j]) {
				t.Fatalf("%s and %s compare as %d, but their keys are %x and %x", a, b, want, keys[i], keys[j])
			}
		}
	}
}

// The keys are stored, so they must never change.
func TestKeysAreStable(t *testing.T) {
	value, _ := change.ParseJSON([]byte(`[null, 0, 120, -0.5, 1e100, "a", {"k": true}]`))
	if got, want := fmt.Sprintf("%x", Append(nil, value)), "0a01038003c21803409b03e86514056100010b056b000103c0140000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
