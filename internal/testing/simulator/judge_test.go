package simulator

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/deadletter"
	"ecad/internal/delivery"
	"ecad/internal/plan"
	"ecad/internal/testing/fakesource"
	"ecad/internal/testing/testdaemon"
)

// outcome is what a run has produced: each sink's first deliveries in order, and the dead letters.
type outcome struct {
	actions map[string][]testdaemon.Action
	letters []string
}

// judge compares the faulty run, which has ended at that time with these dead letters, with one without faults.
func (w *world) judge(total *tally, end time.Time, letters []*deadletter.Letter) {
	got := w.outcome(total, letters)
	want := w.outcomeWithoutFaults(end)

	// A pause with --now turns some of a rule's actions into dead letters. The judge takes those as sent.
	asked := func(a testdaemon.Action) bool { return a.Type == "asking" }
	for _, o := range []*outcome{&got, &want} {
		for _, action := range o.actions["ordered"] {
			if asked(action) {
				o.letters = append(o.letters, describeFailure("asking", action.Time))
			}
		}
		o.actions["ordered"] = slices.DeleteFunc(o.actions["ordered"], asked)
		slices.Sort(o.letters)
		slices.SortStableFunc(o.actions["keyed"], func(a, b testdaemon.Action) int { return cmp.Compare(a.PartitionKey, b.PartitionKey) })
	}
	if w.isSharded() { // the log topic then holds what the database discards
		w.sortByStream(got, want)
	} else {
		w.judgeConfirmations(want.actions["filled"])
	}
	got.actions["filled"] = w.judgeBackfills(got.actions["filled"])
	for _, name := range []string{"ordered", "keyed", "filled"} {
		w.compare("the sink "+name, describeAll(got.actions[name]), describeAll(want.actions[name]))
	}
	w.compare("the dead letters", got.letters, want.letters)

	// A reload takes effect wherever ecad has got to, so only some of that rule's actions are due.
	rest := describeAll(want.actions["optional"])
	for _, action := range describeAll(got.actions["optional"]) {
		at := slices.Index(rest, action)
		if at < 0 {
			w.Fatalf("the reloaded rule has invented or reordered %s", action)
		}
		rest = rest[at+1:]
	}
}

func (w *world) outcome(total *tally, letters []*deadletter.Letter) outcome {
	o := outcome{actions: map[string][]testdaemon.Action{}}
	for name, sink := range w.sinks {
		delivered := w.delivered(name)
		o.actions[name] = w.bySubscription(delivered...)
		total.add("actions to "+name, len(delivered))
		total.add("repeated deliveries", len(sink.bodies)-len(delivered))
	}
	for _, letter := range letters {
		o.addLetter(w, letter)
	}
	total.add("dead letters", len(o.letters))
	total.add("transactions and commands", len(w.history))
	return o
}

func (w *world) letters(d *daemon.Daemon) (letters []*deadletter.Letter) {
	w.must(d.DeadLetters.Each(delivery.LetterFilter{}, func(letter *deadletter.Letter) error {
		letters = append(letters, &deadletter.Letter{Rule: letter.Rule, Time: letter.Time, Action: bytes.Clone(letter.Action)})
		return nil
	}))
	return letters
}

// delivered also checks that each repeat equals its first delivery.
func (w *world) delivered(name string) []testdaemon.Action {
	sink := w.sinks[name]
	sink.mu.Lock()
	defer sink.mu.Unlock()
	actions, err := testdaemon.Distinct(sink.bodies)
	w.must(err)
	return actions
}

func (o *outcome) addLetter(w *world, letter *deadletter.Letter) {
	if letter.Action == nil {
		o.letters = append(o.letters, describeFailure(letter.Rule, letter.Time))
	} else {
		o.letters = append(o.letters, describeAll(w.bySubscription(w.parse(letter.Action)))...)
	}
}

func (w *world) parse(body []byte) testdaemon.Action {
	action, err := testdaemon.ParseAction(body)
	w.must(err)
	return action
}

func (w *world) allRules() *config.Config {
	all, mistakes := (&settings{maxOutbox: largeOutbox, optional: true}).load(nil)
	w.must(mistakes.Err())
	return all
}

func (w *world) outcomeWithoutFaults(end time.Time) outcome {
	all := w.allRules()
	box, err := sandbox.New(sandbox.Options{
		Config: all, Schema: plan.Schema(all, fakesource.Schema, w.db.Shapes()), Start: w.began,
		Asker: sandbox.Replies{{Lookup: "answer", Value: change.ListValue(nil)}},
	})
	w.must(err)
	defer box.Close()
	for _, entry := range w.history {
		box.Advance(entry.at)
		w.must(entry.replay(box))
	}
	box.Advance(end)
	o := outcome{actions: map[string][]testdaemon.Action{}}
	for _, output := range box.Take() {
		switch {
		case output.Letter != nil:
			o.addLetter(w, output.Letter)
		case w.sinks[output.Sink].refuses(output.Action.Data()):
			o.addLetter(w, &deadletter.Letter{Action: output.Action.Body})
		default:
			o.actions[output.Sink] = append(o.actions[output.Sink], w.bySubscription(w.parse(output.Action.Body))...)
		}
	}
	return o
}

// describe leaves out the sequence, and the id unless a transaction made the action: a command's token is random.
func describe(a testdaemon.Action) string {
	if a.TxID == "" {
		a.ID = ""
	}
	return fmt.Sprintf("%s at %s, position %s, key %s, id %s: %s", a.Type, a.Time.Format(time.StampMicro), a.Position, a.PartitionKey, a.ID, a.Data)
}

func describeFailure(rule string, at time.Time) string {
	return rule + " at " + at.Format(time.StampMicro)
}

func describeAll(actions []testdaemon.Action) (described []string) {
	for _, action := range actions {
		described = append(described, describe(action))
	}
	return described
}

func (w *world) compare(what string, got, want []string) {
	if len(want) == 0 {
		w.Fatalf("%s: nothing is expected, so nothing is shown", what)
	}
	got, want = append(got, "the end"), append(want, "the end")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			w.Fatalf("%s: number %d differs from that of a run without faults:\n got %s\nwant %s", what, i+1, got[i], want[i])
		}
	}
}

// judgeBackfills checks that each backfilled row is as the live actions before it have left it, and returns those.
func (w *world) judgeBackfills(actions []testdaemon.Action) (live []testdaemon.Action) {
	rows, shown := map[string]string{}, 0
	for _, action := range actions {
		switch row := string(action.Data); {
		case action.TxID != "":
			rows[action.PartitionKey] = row
			live = append(live, action)
		case row != rows[action.PartitionKey]:
			w.Fatalf("the row is %s, and a backfill has sent %s", rows[action.PartitionKey], describe(action))
		case strings.HasPrefix(row, fmt.Sprintf("[%d,", lastingAccount)):
			shown++
		}
	}
	if shown != w.backfills {
		w.Fatalf("%d backfills have shown one row %d times", w.backfills, shown)
	}
	return live
}

// confirmations has, for each position that the database was told, how many deliveries one sink had got by then.
type confirmations struct {
	mu         sync.Mutex
	deliveries map[fakesource.Position]int
}

func (c *confirmations) add(position fakesource.Position, deliveries int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deliveries == nil {
		c.deliveries = map[fakesource.Position]int{}
	}
	c.deliveries[position] = deliveries
}

// judgeConfirmations checks that losing data_dir at any time would have lost no action of a rule without state.
func (w *world) judgeConfirmations(due []testdaemon.Action) {
	firstDelivery := map[string]int{}
	for i, body := range slices.Backward(w.sinks["filled"].bodies) {
		firstDelivery[w.parse(body).ID] = i
	}
	for _, action := range due {
		position, err := strconv.Atoi(action.Position)
		w.must(err)
		for confirmed, deliveries := range w.confirmed.deliveries {
			if int(confirmed) >= position && firstDelivery[action.ID] >= deliveries {
				w.Fatalf("the log was confirmed up to %s before the delivery of %s", confirmed, describe(action))
			}
		}
	}
}
