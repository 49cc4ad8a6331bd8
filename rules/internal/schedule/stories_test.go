package schedule_test

import (
	"testing"
	"time"

	"ecad/internal/store"
	"ecad/internal/testing/story"
	"ecad/rules"
)

func TestStories(t *testing.T) { story.CheckFile(t, "testdata/schedules.txt") }

func TestNewScheduleIgnoresAStaleClock(t *testing.T) {
	memory, err := store.InMemory(store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	start := func(ruleList string, at time.Time) time.Time {
		settings, schema, err := story.Parse(ruleList)
		if err != nil {
			t.Fatal(err)
		}
		engine, _ := rules.Compile(settings, schema)
		engine.Start(rules.Host{State: memory.Writer(), Started: at})
		engine.Flush()
		due, _ := engine.NextDue()
		return due
	}
	const hourly = "{name: r, on: {every: 1h}, do: {sink: out}}"
	start("", story.Start)
	want := story.Start.Add(49 * time.Hour)
	if due := start(hourly, story.Start.Add(48*time.Hour)); !due.Equal(want) {
		t.Errorf("a new schedule is due at %s", due)
	}
	if due := start(hourly, story.Start.Add(96*time.Hour)); !due.Equal(want) {
		t.Errorf("after an outage, it is due at %s", due)
	}
}
