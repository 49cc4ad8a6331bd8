package rules_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"ecad/internal/deadletter"
	"ecad/rules"
)

var errSkipped = errors.New("skipped")

// letters takes the outputs, which must be that many dead letters of a failing rule.
func (f *fixture) letters(want int) (letters []*deadletter.Letter) {
	f.t.Helper()
	for _, output := range f.Take() {
		if output.Letter == nil || !strings.HasSuffix(output.Letter.Cause, errSkipped.Error()) {
			f.t.Fatalf("got %+v", output)
		}
		letters = append(letters, output.Letter)
	}
	if len(letters) != want {
		f.t.Fatalf("got %d dead letters, want %d", len(letters), want)
	}
	return letters
}

// The sandbox answers no get, so one that was evaluated would give the dead letter another cause.
func TestAFailingRuleLeavesDeadLettersThatCanBeRetried(t *testing.T) {
	const get = `with: {g: {get: "http://localhost/x"}}, `
	for name, test := range map[string]struct{ rule, want string }{
		"row":      {`on: {table: orders}, when: "new.n > 0 || g.ok", ` + get + `do: {sink: out, data: new.id}`, "r 1 1"},
		"debounce": {`on: {table: orders}, debounce: 1s, do: {sink: out, data: new.id}`, "r 1 1"},
		"window":   {`on: {table: orders}, window: {size: 1s, aggregate: {n: count()}, having: n > 0}, do: {sink: out, data: n}`, "r r 1"},
		"standing": {`on: {table: orders}, window: {size: all, aggregate: {n: count()}, having: n > 0}, do: {sink: out, data: n}`, "r r 1"},
		"pattern":  {`on: {any: [{table: orders, as: o}, {table: lines}]}, do: {sink: out, data: o.new.id}`, "r r 1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := run(t, "rules: [{name: r, "+test.rule+"}]")
			f.Engine.SetFailing("r", errSkipped)
			f.Engine.SetFailing("unknown", errSkipped)
			f.commit(insert(orders, "1 5 a"))
			f.Advance(start.Add(time.Minute))
			letter := f.letters(1)[0]
			f.Engine.SetFailing("r", nil)
			_, err := f.Engine.Retry(letter)
			f.must(err)
			f.expect(test.want)
		})
	}
}

func TestAFailingRuleDeadLettersWhatItCannotTakeLater(t *testing.T) {
	for name, body := range map[string]string{
		"for":      `rules: [{name: r, on: {table: orders}, when: new.n > 0, for: 1s, do: {sink: out}}]`,
		"throttle": `rules: [{name: r, on: {table: orders}, by: new.n, throttle: 1s, do: {sink: out}}]`,
		"sequence": `rules: [{name: r, on: {sequence: [{table: lines, as: l}, {table: orders, when: new.n > l.new.n}], within: 1s}, do: {sink: out}}]`,
		"channel":  `channels: [{name: r, from: {o: orders}, params: [n], where: o.n == params.n}]`,
	} {
		t.Run(name, func(t *testing.T) {
			f := run(t, body)
			if name == "channel" {
				f.must(f.Subscribe("r", rules.Subscription{ID: "s", Params: []byte(`{"n": 5}`), Broker: "out"}))
			}
			f.Engine.SetFailing("r", errSkipped)
			f.commit(insert(lines, "1 1 a"), insert(orders, "1 5 a"))
			if letter := f.letters(1)[0]; letter.Retry != nil || letter.Change == nil {
				t.Errorf("got %+v", letter)
			}
			f.Engine.SetFailing("r", nil)
			f.commit(insert(orders, "2 5 a"))
			f.Advance(start.Add(time.Minute))
			if outputs := f.Take(); len(outputs) != 1 || outputs[0].Letter != nil {
				t.Errorf("afterwards, got %+v", outputs)
			}
		})
	}
}

func TestAFailingRuleLeavesASharedAggregateRight(t *testing.T) {
	f := run(t, `rules:
  - {name: a, on: {table: orders}, window: {size: 1s, aggregate: {n: sum(new.n)}}, do: {sink: out, data: n}}
  - {name: b, on: {table: orders}, window: {size: 1s, aggregate: {n: sum(new.n)}}, do: {sink: out, data: n}}`)
	f.Engine.SetFailing("a", errSkipped)
	f.commit(insert(orders, "1 5 a"), insert(orders, "2 6 a"))
	f.Advance(start.Add(time.Minute))
	f.expect("a ! skipped", "b b 11")
}
