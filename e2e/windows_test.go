package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// Postgres computes what every source must give, since only it always knows the zones.
const (
	salesTable = "create table sales (id int primary key, sold timestamp, shop int, amount int)"
	// midnight looks for a day's first instant, since Postgres takes the second of two 00:00s.
	midnightFunction = `create function midnight(day timestamp, zone text) returns bigint language sql as $$
		select extract(epoch from min(t)) from generate_series(day at time zone 'UTC' - interval '15h', day at time zone 'UTC' + interval '15h', '30 min') t
		where t at time zone zone >= day $$`

	salesWindow = `time: new.sold, lateness: 4h, group_by: {shop: new.shop}, aggregate: {n: count(), big: count(new.amount > 25), total: sum(new.amount),
		least: min(new.amount), most: max(new.amount), kinds: distinct(new.amount), earliest: first(new.id), latest: last(new.id)}`
	salesData = `[(window.start - timestamp("1970-01-01")) / duration("1s"), (window.end - timestamp("1970-01-01")) / duration("1s"), ` +
		`shop, n, big, total, least, most, kinds, earliest, latest]`
	salesFigures = `shop, count(*) n, count(*) filter (where amount > 25) big, coalesce(sum(amount), 0) total, min(amount) least, max(amount) most,
		count(distinct amount) kinds, (array_agg(id order by sold, id))[1] earliest, (array_agg(id order by sold desc, id desc))[1] latest`
	salesColumns = "shop, n, big, total, least, most, kinds, earliest, latest"
)

type salesRule struct{ window, query string }

// calendarRule has windows of count units, of which one ends with each unit. It fires for the top two of those that have over three sales.
func calendarRule(zone, unit string, count int) salesRule {
	short := map[string]string{"day": "d", "week": "w", "month": "mo"}[unit]
	return salesRule{
		window: fmt.Sprintf("zone: %s, size: %d%s, advance: 1%[3]s, having: n > 3, top: {n: 2, by: total}", zone, count, short),
		query: fmt.Sprintf(`select midnight(start, '%[1]s'), midnight(start + interval '%[3]d %[2]s', '%[1]s'), %[5]s from (
			select *, row_number() over (partition by start order by total desc, shop) place from (
				select date_trunc('%[2]s', sold at time zone 'UTC' at time zone '%[1]s') - back * interval '1 %[2]s' as start, %[4]s
				from sales, generate_series(0, %[3]d - 1) back where shop >= 0 group by start, shop having count(*) > 3) groups) ranked
			where place <= 2 order by start, place`, zone, unit, count, salesFigures, salesColumns),
	}
}

func sessionsRule(gap string) salesRule {
	return salesRule{window: "gap: " + gap, query: fmt.Sprintf(`select start, finish, %[3]s from (
		select extract(epoch from min(sold))::bigint as start, extract(epoch from max(sold) + interval '%[1]s')::bigint finish, %[2]s from (
			select *, count(*) filter (where pause >= interval '%[1]s') over (partition by shop order by sold, id) as session from (
				select *, sold - lag(sold) over (partition by shop order by sold, id) pause from sales where shop >= 0) pauses) numbered
		group by shop, session) sessions order by finish, shop`, gap, salesFigures, salesColumns)}
}

// randomSales has a sale on each half hour or a second before it, up to three hours out of order, around the days on
// which the zones' clocks jump. The last sale closes every window.
func randomSales(random *rand.Rand) (rows []string) {
	for _, period := range [][2]string{{"2011-12-28", "2012-01-03"}, {"2018-02-16", "2018-02-20"}, {"2018-03-10", "2018-03-13"}, {"2018-03-24", "2018-04-03"},
		{"2018-10-05", "2018-10-09"}, {"2018-10-27", "2018-11-07"}} {
		from, _ := time.Parse(time.DateOnly, period[0])
		for at := from; at.Format(time.DateOnly) < period[1]; at = at.Add(30 * time.Minute) {
			sold, amount := at.Add(-time.Duration(random.IntN(1+random.IntN(7)))*30*time.Minute-time.Duration(random.IntN(2))*time.Second), fmt.Sprint(random.IntN(50))
			if random.IntN(10) == 0 {
				amount = "null"
			}
			rows = append(rows, fmt.Sprintf("(%d, '%s', %d, %s)", len(rows), sold.Format(time.DateTime), random.IntN(3), amount))
		}
	}
	return append(rows, "(-1, '2020-01-01 00:00:00', -1, 0)") // and is a backfill's first row
}

func TestCalendarWindowsAndSessionsEqualGroupBy(t *testing.T) {
	rules := []salesRule{
		sessionsRule("90m"), calendarRule("America/Sao_Paulo", "day", 1), sessionsRule("5h"), calendarRule("America/Sao_Paulo", "day", 3),
		calendarRule("America/Havana", "day", 1), calendarRule("America/Havana", "week", 1), calendarRule("Australia/Lord_Howe", "day", 1),
		calendarRule("Australia/Lord_Howe", "month", 1), calendarRule("Europe/Oslo", "day", 1), calendarRule("Europe/Oslo", "month", 3),
		calendarRule("Pacific/Apia", "day", 1), calendarRule("Pacific/Apia", "day", 2), calendarRule("Pacific/Apia", "week", 2),
	}
	config := func(more string) string {
		text := outSink + "rules:\n"
		for i, r := range rules {
			text += fmt.Sprintf("  - {name: r%d, on: {table: sales}, %swindow: {%s, %s}, do: {sink: out, data: %q}}\n", i, more, r.window, strings.ReplaceAll(salesWindow, "\n\t\t", " "), salesData)
		}
		return text
	}
	kinds := allKinds
	if testing.Short() { // the acceptance cases cover the others
		kinds = []*kind{postgres}
	}
	on(t, kinds, func(t *testing.T, k *kind) {
		random := rand.New(rand.NewPCG(seed(t), 15))
		sales, oracle := randomSales(random), newFixture(t, postgres.shared(t), salesTable+"; "+midnightFunction, outSink)
		insert := func(f *fixture, rows []string) { f.exec("insert into sales values " + strings.Join(rows, ", ")) }
		insert(oracle, sales)
		var want [][]string
		for _, r := range rules {
			want = append(want, strings.Fields(oracle.rowsOf(r.query)))
		}
		compare := func(f *fixture, how string, count int) {
			f.catchUp()
			f.wantLetters(0, "")
			got := map[string][]string{}
			for _, action := range f.fresh() {
				got[action.Type] = append(got[action.Type], strings.Trim(string(action.Data), "[]"))
			}
			for i, r := range rules[:count] {
				if sent := got[fmt.Sprint("r", i)]; len(sent) == 0 || !slices.Equal(sent, want[i]) {
					t.Errorf("%s, with %s\n got %.2000s\nwant %.2000s", how, r.window, strings.Join(sent, " "), strings.Join(want[i], " "))
				}
			}
		}

		f, kills := prepared(t, k.shared(t), salesTable, config("")), setting(t, "ECAD_TEST_KILLS", 4)
		for part := range slices.Chunk(sales, len(sales)/kills+1) {
			daemon := f.start()
			for rows := range slices.Chunk(part, 5+random.IntN(30)) {
				insert(f, rows)
			}
			daemon.Kill()
		}
		compare(f, "from the log", len(rules))

		f.refused("backfill r0 --where row.id>5", 2, "totals would lack the other rows; backfill it whole")
		if printed := strings.Count(f.call("backfill r1 --dry-run"), "\n"); printed != len(want[1]) {
			t.Errorf("a dry run printed %d lines, want %d", printed, len(want[1]))
		}
		f.call("backfill r0")
		f.call("backfill r1")
		compare(f, "from ecad backfill", 2)

		f = newFixture(t, k.shared(t), salesTable, config("backfill: true, "))
		insert(f, sales[:len(sales)*3/4])
		f.call("setup")
		insert(f, sales[len(sales)*3/4:])
		compare(f, "with backfill: true", len(rules))
	})
}
