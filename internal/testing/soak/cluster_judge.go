package soak

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testdaemon"
)

var (
	errRepeated  = errors.New("repeated")
	errMisbooked = errors.New("the ledger does not have each payment once")
)

// evidence is what a cluster's run has left to judge.
type evidence struct {
	// consumed is what Kafka's Java consumer got with read_committed, each partition in order.
	consumed [][]byte
	// reference is the actions of an ecad without a cluster, which met no fault but the database's promotions.
	reference []testdaemon.Action
	history   oracle.History
	// payments are the ids in that table, and booked those that the cluster's SQL sink has written, both in order.
	payments, booked []int
	// latest has each item's last payment, and upserted what the SQL sink has written for it.
	latest, upserted []int
	// Both ran their schedules throughout this time, and had delivered all up to its end.
	began, ended time.Time
	// hasShards means that there were several in the end.
	hasShards, backfillInDoubt bool
}

var (
	channels = []string{"listed", "census"}
	// wholeRules are those that must live on shard 0. If any other does, its order with the spread ones is found broken.
	wholeRules = []string{"reborn", "emitted", "scheduled", "best", "http-event", "http-window"}
)

// repeatable is the rule whose sink lacks exactly_once.
const repeatable = "repeatable"

// judge requires that:
//   - no id comes twice, but for repeatable's with the same bytes, and sequence rises in each stream;
//   - each rule has sent, under each key, the reference's actions in the reference's order, as describe has them;
//   - the plain row rules have sent what the tables' contents say, whatever the reference did;
//   - the SQL sink has booked each payment once, and upserted each item's last.
func (e evidence) judge() error {
	if !slices.Equal(e.booked, e.payments) {
		return fmt.Errorf("%w: it has %d rows for %d payments", errMisbooked, len(e.booked), len(e.payments))
	}
	if !slices.Equal(e.upserted, e.latest) {
		return fmt.Errorf("%w: the items' last payments are %v, and the upserts have left %v", oracle.ErrReordered, e.latest, e.upserted)
	}
	var got []testdaemon.Action
	var rowActions [][]byte
	bodies, sequences := map[string][]byte{}, map[string]string{}
	for _, body := range e.consumed {
		action, err := testdaemon.ParseAction(body)
		if err != nil {
			return fmt.Errorf("%w: %w", oracle.ErrAltered, err)
		}
		if first, isRepeat := bodies[action.ID]; action.Type == repeatable && bytes.Equal(first, body) {
			continue
		} else if isRepeat {
			return fmt.Errorf("%w: %.600s", errRepeated, body)
		}
		for _, stream := range e.streams(action) {
			if action.Sequence <= sequences[stream] {
				return fmt.Errorf("%w: after sequence %s came %.600s", oracle.ErrReordered, sequences[stream], body)
			}
			sequences[stream] = action.Sequence
		}
		bodies[action.ID], got = body, append(got, action)
		if action.Type == "accounts" || action.Type == "marks" {
			rowActions = append(rowActions, body)
		}
	}
	if err := compareLanes(e.lanes(got), e.lanes(e.reference)); err != nil {
		return err
	}
	order := oracle.PerKey
	if e.hasShards {
		order = oracle.PerShard
	}
	_, err := oracle.Check(e.history, rowActions, order)
	return err
}

// streams names those in which an action has its place: one sink's actions of one key, from one shard.
func (e evidence) streams(a testdaemon.Action) (streams []string) {
	switch {
	case a.Type == repeatable, e.hasShards && slices.Contains(channels, a.Type):
		for _, part := range e.divide(a) {
			streams = append(streams, part.lane)
		}
		return streams
	case e.hasShards && slices.Contains(wholeRules, a.Type):
		return []string{"whole, key " + a.PartitionKey}
	}
	return []string{"key " + a.PartitionKey}
}

// part is an action as one consumer sees it.
type part struct {
	lane string
	testdaemon.Action
}

// divide makes a part for each subscription of a channel's action, where shards may have grouped them otherwise.
func (e evidence) divide(a testdaemon.Action) (parts []part) {
	lane := fmt.Sprintf("rule %s, key %s", a.Type, a.PartitionKey)
	var notice struct {
		Change        string
		Result        json.RawMessage
		Subscriptions []string
	}
	if !e.hasShards || !slices.Contains(channels, a.Type) || json.Unmarshal(a.Data, &notice) != nil || len(notice.Subscriptions) == 0 {
		return []part{{lane, a}}
	}
	a.ID, a.Data = "", fmt.Appendf(nil, "%s %s", notice.Change, notice.Result)
	for _, subscription := range notice.Subscriptions {
		parts = append(parts, part{lane + ", subscription " + subscription, a})
	}
	return parts
}

// lanes groups actions by rule and key.
func (e evidence) lanes(actions []testdaemon.Action) map[string][]string {
	lanes := map[string][]string{}
	for _, action := range actions {
		endless := action.Type == "scheduled" || action.Type == "census"
		if endless && (action.Time.Before(e.began) || action.Time.After(e.ended)) {
			continue
		}
		// A standing aggregate's first result is made by each ecad's own setup, and a request has the time of its arrival.
		if action.Time.Before(e.began) || strings.HasPrefix(action.Type, "http-") {
			action.ID, action.Source, action.Time = "", "", time.Time{}
		}
		for _, part := range e.divide(action) {
			lanes[part.lane] = append(lanes[part.lane], describe(part.Action))
			if action.Type == "http-backfill" && e.backfillInDoubt {
				lanes[part.lane] = slices.Compact(lanes[part.lane])
			}
		}
	}
	return lanes
}

// describe leaves out sequence, and the position of a timer or a request, which is wherever the log stood.
func describe(a testdaemon.Action) string {
	if a.TxID == "" {
		a.Position = ""
	}
	return fmt.Sprintf("id %q, source %s, time %s, subject %q, txid %q, position %q, data %s",
		a.ID, a.Source, a.Time.Format(time.RFC3339Nano), a.Subject, a.TxID, a.Position, a.Data)
}

func compareLanes(got, want map[string][]string) error {
	all := maps.Clone(want)
	maps.Copy(all, got)
	for _, lane := range slices.Sorted(maps.Keys(all)) {
		g, w := got[lane], want[lane]
		if slices.Equal(g, w) {
			continue
		}
		at := 0
		for at < min(len(g), len(w)) && g[at] == w[at] {
			at++
		}
		verdict := map[int]error{-1: oracle.ErrLost, 0: oracle.ErrAltered, 1: oracle.ErrInvented}[cmp.Compare(len(g), len(w))]
		return fmt.Errorf("%w: %s has %d actions, and %d without faults. Number %d:\n got %.600s\nwant %.600s",
			verdict, lane, len(g), len(w), at+1, append(g, "the end")[at], append(w, "the end")[at])
	}
	return nil
}

// checkJudge plants faults, one at a time, in evidence that has passed. Each must be found.
func (e evidence) checkJudge() error {
	var timers, notices []int // actions that only the reference can vouch for; the timers are of one key
	var id string
	for at, body := range e.consumed {
		switch action, _ := testdaemon.ParseAction(body); {
		case action.Type == "sliding" && action.PartitionKey == "1":
			timers, id = append(timers, at), cmp.Or(id, action.ID)
		case action.Type == "listed":
			notices = append(notices, at)
		}
	}
	if len(timers) < 2 || len(notices) == 0 {
		return errors.New("too few windows have closed, or subscriptions been told, to try the judge")
	}
	first, second := timers[0], timers[1]
	replace := func(at int, old, new string) func(*evidence) {
		return func(e *evidence) { e.consumed[at] = bytes.Replace(e.consumed[at], []byte(old), []byte(new), 1) }
	}
	for _, test := range []struct {
		what  string
		want  error
		plant func(*evidence)
	}{
		{"a repeat", errRepeated, func(e *evidence) { e.consumed = append(e.consumed, e.consumed[first]) }},
		{"a loss", oracle.ErrLost, func(e *evidence) { e.consumed = slices.Delete(e.consumed, first, first+1) }},
		{"a swap", oracle.ErrReordered, func(e *evidence) { e.consumed[first], e.consumed[second] = e.consumed[second], e.consumed[first] }},
		{"a wrong value", oracle.ErrAltered, replace(first, `"total":`, `"total":1`)},
		{"a wrong id", oracle.ErrAltered, replace(first, id, "another")},
		{"a lost notice", oracle.ErrLost, func(e *evidence) { e.consumed = slices.Delete(e.consumed, notices[0], notices[0]+1) }},
		{"a payment booked twice", errMisbooked, func(e *evidence) { e.booked = append(slices.Clip(e.booked), e.booked[0]) }},
	} {
		planted := e
		planted.consumed = slices.Clone(e.consumed)
		test.plant(&planted)
		if err := planted.judge(); !errors.Is(err, test.want) {
			return errors.Join(fmt.Errorf("the judge has missed %s that was planted", test.what), err)
		}
	}
	return nil
}
