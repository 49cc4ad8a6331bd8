package state

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// blank is a Store without keys.
type blank struct{ Store }

func (blank) Get([]byte) []byte                              { return nil }
func (blank) Scan(_, _ []byte, _ func(_, _ []byte) bool)     {}
func (blank) ScanBack(_, _ []byte, _ func(_, _ []byte) bool) {}

func TestOverlayAgainstAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	key := func() []byte { return []byte{byte('a' + random.IntN(12))} }
	scribble := func(store Store, model map[string]string) map[string]string {
		model = maps.Clone(model)
		for range random.IntN(12) {
			k, value := key(), string(key())[:random.IntN(2)]
			if random.IntN(3) > 0 {
				store.Set(k, []byte(value))
				model[string(k)] = value
			} else {
				store.Delete(k)
				delete(model, string(k))
			}
		}
		return model
	}
	for range 2000 {
		base := NewOverlay(blank{})
		top := NewOverlay(base)
		below := scribble(base, map[string]string{})
		for store, model := range map[*Overlay]map[string]string{base: below, top: scribble(top, below)} {
			from, to, limit, scan := key(), key(), 1+random.IntN(8), store.Scan
			var got, want []string
			for _, k := range slices.Sorted(maps.Keys(model)) {
				if k >= string(from) && k < string(to) {
					want = append(want, k+model[k])
				}
			}
			if random.IntN(2) == 0 {
				scan = store.ScanBack
				slices.Reverse(want)
			}
			scan(from, to, func(k, value []byte) bool { got = append(got, string(k)+string(value)); return len(got) < limit })
			value, found := model[string(from)]
			if read := store.Get(from); !slices.Equal(got, want[:min(limit, len(want))]) || string(read) != value || (read != nil) != found {
				t.Fatalf("of %v from %s to %s: scanned %q and got %q", model, from, to, got, read)
			}
		}
	}
}
