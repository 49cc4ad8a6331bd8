package pattern_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/internal/testing/story"
	"ecad/rules"
)

// meteredState counts the bytes that go to and from a store.
type meteredState struct {
	state.Store
	read, written int
}

func (m *meteredState) Get(key []byte) []byte {
	value := m.Store.Get(key)
	m.read += len(value)
	return value
}

func (m *meteredState) Set(key, value []byte) {
	m.written += len(key) + len(value)
	m.Store.Set(key, value)
}

func startMetered(t *testing.T, ruleList string, cacheBytes int) (*rules.Engine, *meteredState) {
	settings, schema, err := story.Parse(ruleList)
	if err != nil {
		t.Fatal(err)
	}
	memory, err := store.InMemory(store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { memory.Close() })
	engine, _ := rules.Compile(settings, schema)
	metered := &meteredState{Store: memory.Writer()}
	engine.Start(rules.Host{State: metered, Outbox: &counter{}, Started: story.Start, CacheBytes: cacheBytes})
	return engine, metered
}

// traffic gives a rule events of 200 bytes, one a second, with no cache and a flush after each.
func traffic(t *testing.T, on string, events ...string) (read, written int) {
	engine, metered := startMetered(t, "{name: r, do: {sink: out, data: '0'}, on: {"+on+"}}", 1)
	now := story.Start
	for i := range 2000 * len(events) {
		now = now.Add(time.Second)
		for engine.FireTimer(now) {
		}
		engine.Advance(now)
		engine.External(events[i/2000], change.TextValue(strings.Repeat("x", 200)), now, nil)
		engine.Flush()
	}
	engine.Advance(now.Add(24 * time.Hour))
	for engine.FireTimer(now) {
	}
	engine.Flush()
	left := 0
	state.ScanPrefix(metered, state.Operators.Key(), func(_, _ []byte) bool { left++; return true })
	if status := engine.Status()[0]; left != 1 || status.Failed > 0 || metered.Err() != nil { // the serial stays
		t.Errorf("%s left %d records, with the error %q, %v", on, left, status.LastError, metered.Err())
	}
	return metered.read, metered.written
}

func TestAnEventCostsTheSameWhateverTimesIs(t *testing.T) {
	for _, c := range []struct {
		on     string
		events []string
	}{
		{"within: 1h, sequence: [{as: x, event: a, times: %d}]", []string{"a"}},
		{"within: 1200s, sequence: [{as: x, event: a, times: %d}, {event: b}]", []string{"a"}}, // slides
		{"within: 2h, sequence: [{as: x, event: a, times: %d}, {event: b, times: %[1]d, when: 'event == x[0] && event == last(x) && len(x) > 0'}]", []string{"a", "b"}},
		{"within: 2h, all: [{as: x, event: a, times: %d}, {event: b, times: %[1]d, when: 'event == x[-1]'}]", []string{"b", "a"}},
	} {
		fewRead, fewWritten := traffic(t, fmt.Sprintf(c.on, 10), c.events...)
		read, written := traffic(t, fmt.Sprintf(c.on, 1000), c.events...)
		if read > 3*fewRead || written > 3*fewWritten/2 {
			t.Errorf("%s: at 10 it read %d bytes and wrote %d, and at 1000 %d and %d", c.on, fewRead, fewWritten, read, written)
		}
	}
}

func TestMatchesThatTimeOutTogetherDoNotReadEachOther(t *testing.T) {
	readForEach := func(matches int) int {
		engine, metered := startMetered(t, "{name: r, do: {sink: out}, on: {within: 1m, all: [{event: a, times: 2}, {event: b}, {event: c}]}}", 1)
		for i, name := range []string{"b", "c"} {
			now := story.Start.Add(time.Duration(i) * time.Second)
			engine.Advance(now)
			for range matches {
				engine.External(name, change.Value{}, now, nil)
			}
		}
		engine.Flush()
		before := metered.read
		for engine.FireTimer(story.Start.Add(time.Minute)) {
			engine.Flush()
		}
		if open := engine.Status()[0].Holding["open_matches"]; open != int64(matches) {
			t.Errorf("of %d matches, %d went on with their later event", matches, open)
		}
		return (metered.read - before) / matches
	}
	if few, many := readForEach(100), readForEach(1000); many > 2*few {
		t.Errorf("each of 100 matches read %d bytes, and each of 1,000 read %d", few, many)
	}
}

// Each rule's vetoes would fit in memory if it were alone.
func TestRulesShareTheMemoryForVetoes(t *testing.T) {
	const ruleCount, vetoes, size = 10, 50, 10_000
	ruleList := "{name: raise, on: {event: go}, do: [" + strings.Repeat("{emit: b}, ", vetoes) + "]}"
	for i := range ruleCount {
		ruleList += fmt.Sprintf(", {name: r%d, do: {sink: out}, on: {within: 1m, sequence: [{as: x, event: a}, {event: b, when: event > x, absent: true}]}}", i)
	}
	engine, metered := startMetered(t, ruleList, 4<<20)
	engine.External("go", change.TextValue(strings.Repeat("x", size)), story.Start, nil)
	if inMemory := ruleCount*vetoes*size - metered.written; inMemory > 3<<19 {
		t.Errorf("%d bytes stayed in memory", inMemory)
	}
}
