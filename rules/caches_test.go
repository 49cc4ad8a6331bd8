package rules_test

import (
	"testing"

	"ecad/internal/testing/story"
	"ecad/rules"
)

func TestEveryKindOfWindowKeepsToTheRulesShareOfMemory(t *testing.T) {
	for _, extents := range []string{"size: 1m", "size: 5m, advance: 1m", "size: 1h, advance: each", "size: 10 rows", "size: all"} {
		settings, schema, err := story.Parse("{name: r, on: {table: users}, do: {sink: out}, window: {aggregate: {n: count()}, " + extents + "}}")
		if err != nil {
			t.Fatal(err)
		}
		engine, _ := rules.Compile(settings, schema)
		caches := engine.Caches()
		used := caches.Records + caches.Windows
		if len(engine.Copies()) > 0 {
			used += caches.Copies
		}
		if share := settings.Budget().Rules; used > share {
			t.Errorf("%s: the caches may take %d bytes, and their share is %d", extents, used, share)
		}
	}
}
