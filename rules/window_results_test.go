package rules_test

import (
	"fmt"
	"strings"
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
    window: {size: 1s, group_by: {n: new.n}, aggregate: {hits: count(), far: "max(distance(point(0, 0), point(new.n, 0.5)))", total: sum(new.id), word: last(new.status)}, top: {n: 12, by: total}}
    do: {sink: out}`, func(e *rules.Engine) { engine = e })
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
	if want := "180 to 09:33:19, 10 and 2 more: 14 map[far:14.0089257261219 hits:1 total:19814]"; got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}

func TestRetriedFiringHidesNoNewAggregate(t *testing.T) {
	const rule = `rules: [{name: w, on: {table: orders}, window: {size: 1s, aggregate: {%s}}, do: {sink: out, data: %s}}]`
	var engine *rules.Engine
	f := run(t, fmt.Sprintf(rule, "total: sum(new.n)", "10 / total"), func(e *rules.Engine) { engine = e })
	commit := func(second int, writes ...change.Change) {
		f.must(f.Transaction(change.Commit{Position: fmt.Sprint(second), Time: start.Add(time.Duration(second) * time.Second)}, writes...))
	}
	commit(0, insert(orders, "1 0 new"))
	f.Advance(start.Add(5 * time.Second))
	letter := f.Take()[0].Letter
	f.edit(fmt.Sprintf(rule, "total: sum(new.n), hits: count()", "total"))
	if again, err := f.Engine.Retry(letter); again || err != nil {
		t.Fatal(again, err)
	}
	commit(10, insert(orders, "2 7 new"))
	f.Advance(start.Add(15 * time.Second))
	results := engine.Results("w")
	if got := fmt.Sprintf("%s", results[len(results)-1].Groups[0].Values); got != "map[hits:1 total:7]" {
		t.Errorf("got %s", got)
	}
}

func TestLongKeysStayApart(t *testing.T) {
	var engine *rules.Engine
	f := run(t, `rules: {name: pages, on: {table: orders}, window: {size: 1h, advance: each, group_by: {url: new.status}, aggregate: {hits: count()}}, do: {sink: out}}`,
		func(e *rules.Engine) { engine = e })
	long := strings.Repeat("é", 1000)
	f.must(f.Transaction(change.Commit{Position: "1", Time: start}, insert(orders, "1 1 "+long+"a"), insert(orders, "2 1 "+long+"b")))
	if groups := engine.Results("pages")[0].Groups; len(groups) != 2 || groups[0].Key == groups[1].Key || len(groups[0].Key) > 600 {
		t.Errorf("the groups are %v", groups)
	}
}
