package rules_test

import (
	"fmt"
	"testing"
	"time"

	"ecad/change"
	"ecad/rules"
)

func TestResultsAreBounded(t *testing.T) {
	var engine *rules.Engine
	f := run(t, `rules:
  - name: top
    on: {table: orders}
    window: {size: 1s, group_by: {n: new.n}, aggregate: {hits: count(), total: sum(new.id), word: last(new.status)}, top: {n: 12, by: total}}
    do: {sink: out}`, func(e *rules.Engine) { engine = e; e.KeepResults(nil) })
	for second := range 200 {
		var writes []change.Change
		for n := range 15 {
			writes = append(writes, insert(orders, fmt.Sprintf("%d %d new", 100*second+n, n)))
		}
		f.must(f.Transaction(change.Commit{Position: fmt.Sprint(second), Time: start.Add(time.Duration(second) * time.Second)}, writes...))
	}
	results := engine.Results("top")
	last := results[len(results)-1]
	got := fmt.Sprintf("%d to %s, %d and %d more: %s %s", len(results), last.Time.Format(time.TimeOnly), len(last.Groups), last.Omitted, last.Groups[0].Key, last.Groups[0].Values)
	if want := "180 to 09:33:19, 10 and 2 more: 14 map[hits:1 total:19814]"; got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}
