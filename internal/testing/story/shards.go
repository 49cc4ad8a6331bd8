package story

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ecad/internal/shard"
	"ecad/rules"
)

// CheckShards plays lines on one machine, and on shards that each commit and restart at places of their own. Those are
// as many as the first count, and are raised to each further one at even steps. Together they must send the same actions
// in the same order for each key, make the same dead letters, and count and hold as much; the reader, none of it.
// It returns how many actions each shard has sent.
func CheckShards(t *testing.T, ruleList string, lines []string, counts ...int) (sent []int) {
	t.Helper()
	f := &fleet{t: t, one: New(t, ruleList, Setting{}), sent: make([]int, slices.Max(counts))}
	defer f.one.Close()
	// A shard that is yet to come plays its parent's part, so it has a copy of that state when it comes.
	for i := range len(f.sent) + 1 {
		w := New(t, ruleList, Settings[i%len(Settings)])
		defer w.Close()
		f.parts = append(f.parts, w)
	}
	for i, count := range counts {
		f.raise(count)
		for _, line := range lines[i*len(lines)/len(counts) : (i+1)*len(lines)/len(counts)] {
			f.play(line)
		}
		f.compare()
	}
	return f.sent
}

// fleet is one machine, and the shards that must equal it.
type fleet struct {
	t     *testing.T
	one   *World
	parts []*World // the last is the reader
	count int      // of the parts that are shards by now
	sent  []int
}

func (f *fleet) reader() *World { return f.parts[len(f.parts)-1] }

func (f *fleet) raise(count int) {
	f.count = count
	for i, w := range f.parts {
		id := shard.ID{Index: i}.Parent(count)
		if w == f.reader() {
			id = shard.Reader
		}
		w.must(w.Narrow(id))
	}
}

func (f *fleet) play(line string) {
	isEdit := strings.HasPrefix(line, "edit ")
	if isEdit {
		f.compare() // it may move a key to another shard
	}
	isRefused := f.one.Play(line) != nil && isEdit
	for _, w := range f.parts {
		if isRefused { // a shard without such state would accept it
			w.serial++
		} else if refusal := w.Play(line); isEdit && refusal != nil {
			f.t.Fatalf("only shards refuse the %s: %s", line, refusal)
		}
	}
}

// outcome has lists that must be equal, by what they are of.
type outcome map[string][]string

var sequence = regexp.MustCompile(`"sequence":"\d+"`)

// take adds what a world has put out since the last call, and returns the number of its actions.
func (o outcome) take(w *World) (actions int) {
	w.Advance(w.now)
	w.must(w.Commit())
	var whole []string
	for _, placement := range w.Engine.Placements() {
		if placement.WhyWhole != "" {
			whole = append(whole, fmt.Sprintf(`"type":%q`, placement.Name))
		}
	}
	for _, output := range w.Take() {
		if l := output.Letter; l != nil {
			o["dead letters"] = append(o["dead letters"], fmt.Sprintf("%s %s %s %s %s %s", l.Time, l.Position, l.Rule, l.Key, l.Cause, l.Change))
			continue
		}
		actions++
		lane, body := fmt.Sprintf("the key %q of the sink %s", output.Action.Key, output.Sink), string(output.Action.Body)
		if slices.ContainsFunc(whole, func(attribute string) bool { return strings.Contains(body, attribute) }) {
			lane += ", from whole rules"
		}
		o[lane] = append(o[lane], sequence.ReplaceAllString(body, ""))
	}
	slices.Sort(o["dead letters"])
	return actions
}

// count adds up the worlds' counts and gauges. Every shard has a window's timer and its open windows, so those are left out.
func (o outcome) count(worlds ...*World) {
	sums := map[string]int64{}
	for _, w := range worlds {
		for _, status := range w.Engine.Status() {
			sums[status.Name+" fired"] += int64(status.Fired)
			sums[status.Name+" failed"] += int64(status.Failed)
			for gauge, value := range status.Holding {
				if !hasWindow(status) || slices.Contains([]string{"waiting", "firing", "quiet_keys"}, gauge) {
					sums[status.Name+" "+gauge] += value
				}
			}
		}
	}
	for name, sum := range sums {
		o[name] = []string{fmt.Sprint(sum)}
	}
}

func hasWindow(status rules.Status) bool {
	return slices.Contains([]string{"window", "trailing", "standing"}, status.Kind)
}

// compare takes the shards' outputs one shard after another, so a key that two of them send is out of order.
func (f *fleet) compare() {
	f.t.Helper()
	want, got := outcome{}, outcome{}
	want.take(f.one)
	want.count(f.one)
	for i, w := range f.parts[:len(f.sent)] {
		if i < f.count {
			f.sent[i] += got.take(w)
		} else {
			outcome{}.take(w)
		}
	}
	got.take(f.reader())
	got.count(append(slices.Clone(f.parts[:f.count]), f.reader())...)
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got)))) {
		if !slices.Equal(got[name], want[name]) {
			f.t.Fatalf("on %d shards, for %s, got:\n%s\nwant:\n%s", f.count, name, strings.Join(got[name], "\n"), strings.Join(want[name], "\n"))
		}
	}
	if due, found := f.reader().Engine.NextDue(); found {
		f.t.Fatalf("the reader has a timer for %s", due)
	}
}
