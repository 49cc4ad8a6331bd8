package window_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
)

// A recount, in parts and in no order of time, must send what one transaction with all the rows sends to a new rule.
// The rule that shares its partials must not notice.
func TestARecountEqualsOneTransaction(t *testing.T) {
	const figures = ", time: new.at, lateness: 5s, group_by: {g: new.g}, aggregate: {n: count(), d: distinct(new.v), s: sum(new.v), hi: max(new.v)}"
	for seed, window := range []string{"size: 1m", "size: 200s, advance: 4s, top: {n: 2, by: d}", "size: 2d, advance: 1d, zone: Asia/Tokyo", "gap: 4s"} {
		t.Run(window, func(t *testing.T) {
			r, ruleList := rand.New(rand.NewPCG(uint64(seed), 5)), rule("r", window+figures, "")+rule("other", window+figures, "")
			w, whole, undisturbed := start(t, ruleList), start(t, ruleList), start(t, ruleList)
			rowAt := func(seconds int) string {
				return fmt.Sprint("g", r.IntN(4), " ", r.IntN(20), " ", noon.Add(time.Duration(seconds)*time.Second).Format(time.RFC3339))
			}
			var all []string
			live := func(rows ...string) {
				w.insert(rows...)
				undisturbed.insert(rows...)
			}
			for i := range 400 {
				all = append(all, rowAt(i-3*86400))
				if i >= 100 {
					live(all[i])
				}
			}
			got := map[string][]string{}
			collect := func(from *world, name string) {
				for _, a := range from.take() {
					got[name+a.Type] = append(got[name+a.Type], string(a.Data))
				}
			}
			collect(w, "")
			got["r"] = nil
			w.Engine.BeginRecount("r", "token")
			for i, part := range slices.Collect(slices.Chunk(r.Perm(400), 50)) {
				var inserts []change.Change
				for _, id := range part {
					inserts = append(inserts, change.Change{Op: change.Insert, Table: events, New: rowOf(events, strings.Fields("0 "+all[id])...), Place: uint64(id)})
				}
				w.Engine.Backfill("r", change.Commit{Time: noon}, []byte("token"), inserts)
				all = append(all, rowAt(400+20*i-3*86400))
				live(all[len(all)-1])
				w.check(w.Commit())
			}
			collect(w, "")
			if got["r"] != nil {
				t.Fatalf("before the last row, the rule sent %s", got["r"])
			}
			w.Engine.CompleteRecount("r", "token")
			w.Engine.FollowBackfill("r", "token")
			w.reload(ruleList)
			live("z 1 12:00:00")
			whole.insert(append(all, "z 1 12:00:00")...)
			collect(w, "")
			collect(whole, "whole ")
			collect(undisturbed, "undisturbed ")
			for rule, want := range map[string][]string{"r": got["whole r"], "other": got["undisturbed other"]} {
				if len(want) == 0 || !slices.Equal(got[rule], want) {
					t.Errorf("%s sent\n%s\nwant\n%s", rule, got[rule], want)
				}
			}
		})
	}
}

func TestACancelledRecountSendsNoneOfItsRows(t *testing.T) {
	for _, window := range []string{"size: 1m", "gap: 1m"} {
		w := start(t, rule("r", timed+", "+window, "[g, n]"))
		w.Engine.BeginRecount("r", "token")
		w.Engine.Backfill("r", change.Commit{Time: noon}, []byte("token"), []change.Change{{Op: change.Insert, Table: events, New: rowOf(events, "1", "part", "1", today("09:00:00"))}})
		w.Engine.FollowBackfill("r", "token")
		w.insert("a 1 10:00:00", "z 1 11:00:00")
		w.expect("r [a,1]")
	}
}

func TestBackfillsThatCannotGiveRightTotalsAreRefused(t *testing.T) {
	w := start(t, rule("each", timed+", size: 1m, advance: each", "")+rule("clock", counted+", size: 1m, advance: each", "")+
		"- {name: feeds, on: {table: t}, do: {emit: e}}\n- {name: fed, on: {event: e}, window: {time: event.new.at, gap: 1m}, do: {sink: out}}\n"+
		"- {name: idle, on: {table: t}, do: {emit: f}}\n- {name: off, enabled: false, on: {event: f}, window: {time: event.new.at, size: 1m}, do: {sink: out}}\n")
	for rule, want := range map[string]string{"each": "its totals would be wrong", "feeds": "reaches the window of fed", "clock": "<nil>", "idle": "<nil>"} {
		if _, err := w.Engine.BackfillTables(rule); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", rule, err, want)
		}
	}
}
