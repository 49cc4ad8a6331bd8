package tablecopy

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestCachesStayTrueAndWithinTheirBudget(t *testing.T) {
	for _, keys := range []int{200, 3000, 50_000} {
		r, memory := rand.New(rand.NewPCG(1, 2)), &budget{limit: 2 << 20}
		caches, models := []*cache{memory.newCache(), memory.newCache()}, []map[string][]byte{{}, {}}
		caches[0].clear()
		caches[1].clear()
		for range 100_000 {
			which, id := r.IntN(2), strconv.Itoa(r.IntN(keys))
			c, model := caches[which], models[which]
			switch r.IntN(4) {
			case 0:
				if value, known := c.get([]byte(id)); known && !bytes.Equal(value, model[id]) {
					t.Fatalf("%s is %q, want %q", id, value, model[id])
				}
			case 1:
				c.remove([]byte(id))
				delete(model, id)
			default:
				model[id] = bytes.Repeat([]byte{byte(r.Int())}, 1+r.IntN(200))
				c.put([]byte(id), model[id])
			}
			if used := caches[0].size() + caches[1].size(); used != memory.used || used > memory.limit {
				t.Fatalf("the caches take %d bytes, and count %d", used, memory.used)
			}
		}
		if fits := keys <= 3000; caches[0].complete != fits {
			t.Errorf("with %d keys, complete is %t", keys, !fits)
		}
	}
}
