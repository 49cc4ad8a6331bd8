package channel_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/story"
)

type row struct {
	id, v int
	k     string
	// name tells the row from its table's others.
	name string
}

type subscription struct {
	k      string
	n      int
	broker string
}

// results holds the data of each combination, under its key and what else tells it apart.
type results map[[2]string]string

// query is a channel whose parameters are k and n, and the same in plain Go.
type query struct {
	name, channel string
	answer        func(db map[string][]row, s subscription, found results)
}

func pairKey(x, y row) [2]string {
	return [2]string{fmt.Sprintf(`{"x":{"id":%d},"y":{"id":%d}}`, x.id, y.id)}
}

func sumOf(rows []row, fits func(row) bool) (sum int) {
	for _, r := range rows {
		if fits(r) {
			sum += r.v
		}
	}
	return sum
}

func eachPair(xs, ys []row, visit func(x, y row)) {
	for _, x := range xs {
		for _, y := range ys {
			visit(x, y)
		}
	}
}

// longKey makes parameters, index entries and data too long to be held as they are.
var longKey = strings.Repeat("q", 600)

var queries = []query{
	{"search", `from: {x: a}, where: x.k == params.k && x.v >= params.n && x.v <= params.n + 2, data: x.v > 2`,
		func(db map[string][]row, s subscription, found results) {
			for _, x := range db["a"] {
				if x.k == s.k && x.v >= s.n && x.v <= s.n+2 {
					found[[2]string{x.name}] = fmt.Sprint(x.v > 2)
				}
			}
		}},
	{"distance", `from: {x: a, y: b}, where: 'x.k == params.k && distance(point(x.id, x.v), point(y.id, 2)) <= y.v',
		with: {near: {rows: days, where: 'distance(point(it.id, 0), point(y.id, 0)) <= y.v'}}, data: 'sum(near, .v)'`,
		func(db map[string][]row, s subscription, found results) {
			eachPair(db["a"], db["b"], func(x, y row) {
				if x.k == s.k && (x.id-y.id)*(x.id-y.id)+(x.v-2)*(x.v-2) <= y.v*y.v {
					found[pairKey(x, y)] = fmt.Sprint(sumOf(db["days"], func(it row) bool { return max(it.id-y.id, y.id-it.id) <= y.v }))
				}
			})
		}},
	{"self-join", `from: {x: a, y: a}, where: x.k == y.k && x.v <= y.v && (y.v > params.n || x.k == params.k),
		with: {kin: {rows: a, where: it.v == x.v && it.k != params.k}}, data: 'sum(kin, .v) + params.n'`,
		func(db map[string][]row, s subscription, found results) {
			eachPair(db["a"], db["a"], func(x, y row) {
				if x.k == y.k && x.v <= y.v && (y.v > s.n || x.k == s.k) {
					found[pairKey(x, y)] = fmt.Sprint(sumOf(db["a"], func(it row) bool { return it.v == x.v && it.k != s.k }) + s.n)
				}
			})
		}},
	{"chained lookups in where", `from: {x: a}, with: {first: {rows: b, where: it.k == x.k}, total: {value: 'sum(first, .v)'}, second: {rows: b, where: it.id == total % 5}},
		where: 'sum(second, .v) >= params.n && x.k != params.k', data: total`,
		func(db map[string][]row, s subscription, found results) {
			for _, x := range db["a"] {
				total := sumOf(db["b"], func(it row) bool { return it.k == x.k })
				if sumOf(db["b"], func(it row) bool { return it.id == total%5 }) >= s.n && x.k != s.k {
					found[[2]string{x.name}] = fmt.Sprint(total)
				}
			}
		}},
	{"bags, and the subscriptions' own table", `from: {x: bag, y: c, z: bag}, where: x.k == y.k && y.k == params.k && z.v == x.v && z.v < params.n, data: y.v`,
		func(db map[string][]row, s subscription, found results) {
			for _, y := range db["c"] {
				eachPair(db["bag"], db["bag"], func(x, z row) {
					if x.k == y.k && y.k == s.k && z.v == x.v && z.v < s.n {
						found[[2]string{fmt.Sprintf(`{"x":null,"y":{"id":%d},"z":null}`, y.id), x.name + " " + z.name}] = fmt.Sprint(y.v)
					}
				})
			}
		}},
	{"a bag that looks up a bag", `from: {x: bag}, with: {kin: {rows: bag, where: it.k == x.k}, own: {rows: b, where: it.v == x.v}},
		where: 'x.k == params.k && len(kin) + len(own) > params.n', data: '[x.k, x.v, sum(own, .v)]'`,
		func(db map[string][]row, s subscription, found results) {
			for _, x := range db["bag"] {
				kin := slices.DeleteFunc(slices.Clone(db["bag"]), func(it row) bool { return it.k != x.k })
				own := slices.DeleteFunc(slices.Clone(db["b"]), func(it row) bool { return it.v != x.v })
				if x.k == s.k && len(kin)+len(own) > s.n {
					found[[2]string{"c", x.name}] = fmt.Sprintf("[%q,%d,%d]", x.k, x.v, x.v*len(own))
				}
			}
		}},
}

// model evaluates every subscription anew before and after each step.
type model struct {
	*world
	query   query
	put     map[string]subscription
	written map[string]time.Time // a's rows
	random  *rand.Rand
}

func (m *model) database() map[string][]row {
	db := map[string][]row{}
	for table, rows := range m.rows {
		equals := map[string]int{}
		for _, cells := range rows {
			r := row{k: cells[1], name: cells[0]}
			r.id, _ = strconv.Atoi(cells[0])
			r.v, _ = strconv.Atoi(cells[2])
			if table == "bag" {
				equals[r.k+cells[2]]++
				r.name = fmt.Sprint(r.k, r.v, equals[r.k+cells[2]])
			}
			db[table] = append(db[table], r)
		}
	}
	return db
}

func (m *model) subscriptions() map[string]subscription {
	all := maps.Clone(m.put)
	for _, r := range m.database()["c"] {
		all[r.name] = subscription{r.k, r.v / 2 * 2, "out"}
	}
	return all
}

func (m *model) results(db map[string][]row, s subscription) results {
	found := results{}
	m.query.answer(db, s, found)
	return found
}

// heard gathers subscriptions by what they are told.
type heard map[[2]string][]string

func (h heard) add(id string, s subscription, combination [2]string, change, data string) {
	action := [2]string{fmt.Sprintf("%s %s %s %s", s.broker, combination[0], change, data), combination[1]}
	h[action] = append(h[action], id)
}

func (h heard) lines() (lines []string) {
	for action, ids := range h {
		lines = append(lines, action[0]+" "+strings.Join(slices.Sorted(slices.Values(ids)), ","))
	}
	return lines
}

func (m *model) nextLine() string {
	r := m.random
	k := func() string { return []string{"p", longKey}[r.IntN(2)] }
	switch id := fmt.Sprint("s", r.IntN(6)); r.IntN(10) {
	case 0, 1:
		s := subscription{k(), r.IntN(5), []string{"out", "alt"}[r.IntN(2)]}
		m.put[id] = s
		return fmt.Sprintf(`put %s {"k":%q,"n":%d} %s`, id, s.k, s.n, s.broker)
	case 2:
		delete(m.put, id)
		return "delete " + id
	}
	var statements []string
	for range 1 + r.IntN(8) {
		table, id := []string{"a", "a", "a", "b", "b", "c", "bag", "days"}[r.IntN(8)], r.IntN(5)
		switch chance := r.IntN(60); {
		case chance == 0:
			statements = append(statements, "truncate "+table)
		case chance < 12:
			statements = append(statements, fmt.Sprintf("del %s %d", table, id))
		case table == "days":
			statements = append(statements, fmt.Sprintf("set days %d 2026-03-01 %d", id, r.IntN(5)))
		default:
			statements = append(statements, fmt.Sprintf("set %s %d %s %d", table, id, k(), r.IntN(5)))
		}
	}
	return strings.Join(statements, "; ")
}

func (m *model) compare(line string, got, want []string) {
	m.t.Helper()
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		m.t.Fatalf("%s, step %d: %s\ngot:\n%s\nwant:\n%s", m.setting.Name, m.serial, line, strings.Join(got, "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
	}
}

func (m *model) continuousStep() {
	dbBefore, subscribed := m.database(), m.subscriptions()
	line := m.nextLine()
	got, db, changes, initial := m.play(line), m.database(), heard{}, heard{}
	for id, s := range m.subscriptions() {
		after := m.results(db, s)
		if fromTable := id[0] != 's'; subscribed[id] != s || strings.HasPrefix(line, "put "+id) || fromTable && strings.Contains(line, "truncate c") {
			for combination, data := range after {
				initial.add(id, s, combination, "added", data)
			}
			continue
		}
		before := m.results(dbBefore, s)
		for combination, data := range after {
			if old, was := before[combination]; !was {
				changes.add(id, s, combination, "added", data)
			} else if old != data {
				changes.add(id, s, combination, "updated", data)
			}
		}
		for combination, old := range before {
			if _, is := after[combination]; !is {
				changes.add(id, s, combination, "removed", old)
			}
		}
	}
	m.compare(line, got, append(changes.lines(), initial.lines()...))
}

func (m *model) repetitiveStep(recent time.Duration) {
	old := maps.Clone(m.rows["a"])
	line := m.nextLine()
	m.compare(line, m.play(line), nil)
	for id, cells := range m.rows["a"] {
		if !slices.Equal(old[id], cells) || strings.Contains(line, "truncate a") {
			m.written[id] = m.now
		}
	}
	got, db, want := m.play("+1s"), m.database(), heard{}
	if recent > 0 {
		db["a"] = slices.DeleteFunc(db["a"], func(r row) bool { return m.written[r.name].Before(m.now.Add(-recent)) })
	}
	for id, s := range m.subscriptions() {
		for combination, data := range m.results(db, s) {
			if m.now.Unix()%2 == 0 {
				want.add(id, s, combination, "current", data)
			}
		}
	}
	m.compare(line, got, want.lines())
}

// settingsInTurn is every setting, or with -short the first and every second one of the others.
func settingsInTurn(turn int) (settings []story.Setting) {
	for i, setting := range story.Settings {
		if !testing.Short() || i == 0 || i%2 == turn%2 {
			settings = append(settings, setting)
		}
	}
	return settings
}

func TestAgainstEvaluatingEverySubscription(t *testing.T) {
	turns := map[string]int{}
	check := func(name string, q query, settings string, steps int, step func(*model)) {
		turns[name]++
		ways := settingsInTurn(turns[name])
		t.Run(name+"/"+q.name, func(t *testing.T) {
			channel := fmt.Sprintf(`{name: c, params: [k, n], subscriptions: {table: c, params: {k: row.k, n: floor(row.v / 2) * 2}, broker: '"out"'}, %s, %s}`, q.channel, settings)
			under(t, ways, channel, func(w *world) {
				m := &model{w, q, map[string]subscription{}, map[string]time.Time{}, rand.New(rand.NewPCG(7, uint64(len(channel))))}
				m.play("start")
				for range steps {
					step(m)
				}
				if len(w.ids) < steps/10 {
					t.Fatalf("only %d actions were compared", len(w.ids))
				}
			})
		})
	}
	for i, q := range queries {
		check("continuous", q, "initial: true, notify: [added, updated, removed]", 250, (*model).continuousStep)
		check("repetitive", q, "every: 2s", 60, func(m *model) { m.repetitiveStep(0) })
		if i < 2 { // these read a only as x
			check("recent", q, "every: 2s, recent: {x: 3s}", 120, func(m *model) { m.repetitiveStep(3 * time.Second) })
		}
	}
	second := queries[1]
	second.channel = strings.Replace(second.channel, "{x: a, y: b}", "{y: b, x: a}", 1)
	second.answer = func(db map[string][]row, s subscription, found results) {
		inOrder := results{}
		queries[1].answer(db, s, inOrder)
		for combination, data := range inOrder {
			x, y, _ := strings.Cut(combination[0][1:len(combination[0])-1], ",")
			found[[2]string{"{" + y + "," + x + "}"}] = data
		}
	}
	check("recent second", second, "every: 2s, recent: {y: 1w, x: 3s}", 120, func(m *model) { m.repetitiveStep(3 * time.Second) })
}
