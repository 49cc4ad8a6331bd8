package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ecad/internal/deadletter"
	"ecad/internal/delivery"
	"ecad/internal/monitor"
	"ecad/internal/refusal"
	"ecad/internal/shardhost"
)

// A shard's page can end before the limit, at pageBytes.
func TestJoinedPagesSkipNoLetter(t *testing.T) {
	shards, pageSizes := [][]uint64{{1, 2, 3, 4, 9}, {}, {5, 6, 10}, {7, 8, 11, 12}}, []int{2, 3, 3, 3}
	var got []uint64
	for after, next := uint64(0), "0"; next != ""; after, _ = strconv.ParseUint(next, 10, 64) {
		each := make([]LetterPage, len(shards))
		for i, ids := range shards {
			for _, id := range ids {
				if id > after && each[i].Next == "" {
					each[i].Letters = append(each[i].Letters, &deadletter.Letter{ID: id})
					if len(each[i].Letters) == pageSizes[i] {
						each[i].Next = fmt.Sprint(id)
					}
				}
			}
		}
		page := joinPages(each, 3)
		for _, letter := range page.Letters {
			got = append(got, letter.ID)
		}
		next = page.Next
	}
	if want := []uint64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestCountersNeverFall(t *testing.T) {
	report := func(inherited, settled int64) (got reply[shardReport]) {
		got.answer.Status.Sinks, got.answer.Inherited.Settled = []monitor.SinkStatus{{Name: "out", Settled: settled}}, map[string]int64{"out": inherited}
		return got
	}
	away := reply[shardReport]{err: errNotHere}
	var sums tally
	for _, step := range []struct {
		what    string
		replies []reply[shardReport]
		want    uint64
	}{
		{"the first scrape", []reply[shardReport]{report(100, 105), report(0, 10)}, 15},
		{"a shard is away", []reply[shardReport]{report(100, 106), away}, 16},
		{"it is back, and a crash has set it back", []reply[shardReport]{report(100, 106), report(8, 8)}, 16},
		{"it goes on, and the other has moved", []reply[shardReport]{report(108, 109), report(8, 12)}, 23},
	} {
		if got := sums.add(step.replies)[series{settledTotal, "out"}]; got != step.want {
			t.Errorf("%s: want %d, got %d", step.what, step.want, got)
		}
	}
}

func TestWhatShardsRefuse(t *testing.T) {
	unknown, away := refusal.New(refusal.ErrNotFound, "no such rule"), awayError{1, errors.New("no member runs it")}
	for _, c := range []struct {
		errs   []error
		status int
		says   string
	}{
		{[]error{nil, unknown, shardhost.ErrNotBegun}, 0, ""},
		{[]error{unknown, unknown}, http.StatusNotFound, "no such rule"},
		{[]error{unknown, away}, http.StatusServiceUnavailable, "shard 1 does not answer: no member runs it"},
		{[]error{newProblem(http.StatusConflict, "no room"), unknown}, http.StatusConflict, "shard 0: no room"},
		{[]error{nil, newProblem(http.StatusConflict, "no room"), nil}, http.StatusConflict, "shard 1: no room. It was carried out on these shards only: 0, 2"},
	} {
		replies := make([]reply[delivery.ReplayResult], len(c.errs))
		for i := range replies {
			replies[i].err = c.errs[i]
		}
		_, err := askReplay.collect(replies)
		if (err == nil) != (c.status == 0) || err != nil && (!hasStatus(err, c.status) || !strings.Contains(problemOf(err).Detail, c.says)) {
			t.Errorf("%v: want %d with %q, got %v", c.errs, c.status, c.says, err)
		}
	}
}
