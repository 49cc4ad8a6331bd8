package memory

import (
	"runtime"
	"testing"
)

func TestSharesLeaveAQuarterFree(t *testing.T) {
	for _, setting := range []int64{Min, Default, 64 << 30} {
		b := Divide(setting)
		heap := int(setting - programBytes)
		if used := b.Store + b.Queues + b.Sinks + 2*b.Transaction + b.Rules; used > heap*3/4 || used < heap*7/10 {
			t.Errorf("of a heap of %d, the shares take %d", heap, used)
		}
	}
}

func TestCachesFitTheRulesShare(t *testing.T) {
	b := Divide(Default)
	for _, needs := range []Needs{{}, {Windows: true}, {Copies: true}, {Channels: true}, {Windows: true, Copies: true, Channels: true}} {
		c := b.Caches(needs)
		used := c.Records
		if needs.Channels {
			used += c.Channel
		}
		if needs.Windows {
			used += c.Windows
		}
		if needs.Copies {
			used += c.Copies
		}
		if used > b.Rules || (needs.Windows || needs.Copies) && used < b.Rules*99/100 || min(c.Records, c.Windows, c.Copies, c.Channel) <= 0 {
			t.Errorf("%+v gets %+v, which is %d of %d", needs, c, used, b.Rules)
		}
	}
}

func TestOnlyBusyMembersShareAPool(t *testing.T) {
	pool := NewPool(1200)
	a, b, c := pool.Join(), pool.Join(), pool.Join()
	expect := func(wantA, wantC int) {
		t.Helper()
		if a.Bytes() != wantA || c.Bytes() != wantC {
			t.Fatalf("the shares are %d and %d, not %d and %d", a.Bytes(), c.Bytes(), wantA, wantC)
		}
	}
	expect(1200, 1200)
	a.SetBusy(true)
	a.SetBusy(true)
	expect(1200, 600)
	b.SetBusy(true)
	expect(600, 400)
	b.SetBusy(false)
	b.SetBusy(false)
	expect(1200, 600)
}

func TestTheSoftLimitGivesWayToLiveData(t *testing.T) {
	if got := softLimit(Default, Use{Needed: Default / 2}); got != Default-programBytes {
		t.Errorf("with room to spare, the limit is %d", got)
	}
	const size = 80 << 20
	data := make([]byte, size)
	runtime.GC()
	if got := softLimit(Min, Measure()); got < size+size/10 {
		t.Errorf("with %d bytes live, the limit is %d", size, got)
	}
	runtime.KeepAlive(data)
}
