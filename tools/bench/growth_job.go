package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// job is the size of one measurement of growth: the config that ecad runs, and the writes that it drains.
type job struct {
	tables         int
	rows           int // of each table
	perTransaction int // rows
	groups         int // values of the column g, which is id modulo this
	width          int // bytes of the column note
	rules          int // copies of the kind's rules for each table, which all see every row
	tenants        int // copies that divide the rows among them by g
	sinks          int // each gets every action
	list           int // the length of whatever list the kind has
	subscriptions  int
	weight         int // how many units a change counts for, where it has to read a whole list
}

var usualJob = job{tables: 1, rows: 20_000, perTransaction: 1000, groups: 1000, width: 40, rules: 1, tenants: 1, sinks: 1, list: 10, subscriptions: 1000, weight: 1}

// axis is one way for a job to grow.
type axis struct {
	name  string
	usual int
	set   func(j *job, n int)
}

func (a axis) job(factor int) job {
	j := usualJob
	a.set(&j, factor*a.usual)
	j.perTransaction = min(j.perTransaction, j.rows/2)
	j.groups = min(j.groups, j.rows/2)
	return j
}

// Where each copy of a rule, table or sink adds work, there are fewer rows, so that both sizes take about as long.
var (
	byTransaction = axis{"transaction", 1000, func(j *job, n int) { j.perTransaction = n }}
	byBytes       = axis{"bytes", 300, func(j *job, n int) { j.rows, j.perTransaction, j.width = n, n, 100_000 }}
	byRules       = axis{"rules", 20, func(j *job, n int) { j.rules, j.rows, j.perTransaction, j.groups = n, 40_000/n, 100, 20 }}
	byTenants     = axis{"tenants", 100, func(j *job, n int) { j.tenants, j.groups = n, n }}
	bySinks       = axis{"sinks", 5, func(j *job, n int) { j.sinks, j.rows = n, 100_000/n }}
	byTables      = axis{"tables", 20, func(j *job, n int) { j.tables, j.rows, j.perTransaction, j.groups = n, 20_000/n, 50, 10 }}
	byKeys        = axis{"keys", 10_000, func(j *job, n int) { j.rows = n }}
	byGroups      = axis{"groups", 3000, func(j *job, n int) { j.rows, j.groups = 60_000, n }}
	// byWindows keeps the rows as they are. A window sends as many actions for few rows as for many, so with byRules
	// the larger job would be another kind of work.
	byWindows = axis{"rules", 20, func(j *job, n int) { j.rules, j.perTransaction, j.groups = n, 100, 20 }}
	// byRowsAKey has few values of g, so that what a rule holds for each grows.
	byRowsAKey = axis{"rows-a-key", 1000, func(j *job, n int) { j.rows, j.groups = 10*n, 10 }}
	// bySharedRows has two values of g and writes half of the table at once, so many changes meet one long lookup.
	bySharedRows    = axis{"rows-a-key", 3000, func(j *job, n int) { j.rows, j.perTransaction, j.groups = 2*n, n, 2 }}
	byList          = axis{"list", 100, func(j *job, n int) { j.list, j.groups = n, 10 }}
	bySubscriptions = axis{"subscriptions", 10_000, func(j *job, n int) { j.subscriptions = n }}
)

// changes counts the inserts, updates and deletes of one table.
func (j job) changes() int { return j.rows * 5 / 2 }

// groupsTouched adds up, over the transactions that write so many rows, the groups that each touches.
func (j job) groupsTouched(rows int) int {
	return rows / j.perTransaction * min(j.perTransaction, j.groups)
}

func (j job) createTables(s *site) {
	s.exec("drop schema if exists job cascade", "create schema job", "create table job.output (id int)",
		fmt.Sprintf("create table job.groups (g int primary key); insert into job.groups select generate_series(0, %d)", j.groups-1))
	for t := range j.tables {
		s.exec(fmt.Sprintf("create table job.t%d (id int primary key, mirror int, g int, n int, at timestamptz, note text)", t))
	}
}

// shortWait is the rules' $soon. The writes pause for longer after each kind of statement, so all such timers fire there.
const shortWait = 100 * time.Millisecond

// writeRows inserts each table's rows, updates them, deletes the first half, and truncates the rest. The column mirror
// has the ids in reverse, and at covers ten minutes in the inserts and the next ten in the updates.
func writeRows(j job, s *site) (changes int) {
	phase := func(rows int, statement string) {
		for t := range j.tables {
			for from := 0; from < rows; from += j.perTransaction {
				s.exec(fmt.Sprintf(statement, fmt.Sprint("job.t", t), from, from+j.perTransaction-1))
			}
		}
		time.Sleep(shortWait + 10*time.Millisecond)
	}
	phase(j.rows, fmt.Sprintf(`insert into %%s select id, %d - id, mod(id, %d), 1, timestamptz '2026-01-01 00:00Z' + interval '10m' * id / %d, repeat('x', %d)
		from generate_series(%%d, %%d) id`, j.rows-1, j.groups, j.rows, j.width))
	phase(j.rows, "update %s set n = 2, at = at + interval '10m' where id between %d and %d")
	phase(j.rows/2, "delete from %s where id between %d and %d")
	phase(1, "truncate %[1]s")
	return j.tables * (j.changes() + 1)
}

// writeQueue inserts one row that stays, and then others that the next transaction deletes.
func writeQueue(j job, s *site) (changes int) {
	s.exec("insert into job.t0 (id) values (-1)")
	for from := 0; from < j.rows; from += j.perTransaction {
		last := from + j.perTransaction - 1
		s.exec(fmt.Sprintf("insert into job.t0 (id) select generate_series(%d, %d)", from, last), fmt.Sprintf("delete from job.t0 where id between %d and %d", from, last))
	}
	return 2*j.rows + 1
}

// writeMessages sends as many logical messages as writeRows makes changes.
func writeMessages(j job, s *site) int {
	for sent := 0; sent < j.changes(); sent += j.perTransaction {
		s.exec(fmt.Sprintf(`select count(pg_logical_emit_message(true, 'ecad.message', json_build_object('id', id, 'note', repeat('x', %d))::text))
			from generate_series(1, %d) id`, j.width, j.perTransaction))
	}
	return j.changes()
}

func writeNothing(job, *site) int {
	time.Sleep(2 * time.Second)
	return 0
}

// ruleNames has the $name of each copy of a kind's rules.
func (j job) ruleNames() []string {
	names := make([]string, j.tables*j.rules*j.tenants)
	for i := range names {
		names[i] = fmt.Sprint("r", i)
	}
	return names
}

func (j job) config(s *site, k ruleKind) string {
	var config strings.Builder
	config.WriteString("sinks:\n")
	topic := get(s.kafka.NewTopic(partitions))
	var actions []string
	for i := range j.sinks {
		name, sink := "out", fmt.Sprintf("{kafka: {brokers: %q, topic: %s, create_topics: true}}", s.kafka.Brokers()[0], topic)
		if i > 0 {
			name += strconv.Itoa(i)
		}
		if k.sql {
			sink = "{sql: {}}"
		}
		fmt.Fprintf(&config, "  %s: %s\n", name, sink)
		actions = append(actions, fmt.Sprintf("{sink: %s, %s}", name, k.action))
	}
	do := "[" + strings.Join(actions, ", ") + "]"
	if k.params != nil {
		config.WriteString("channels:\n")
	} else {
		config.WriteString("rules:\n")
	}
	for i, name := range j.ruleNames() {
		mine := "true"
		if j.tenants > 1 {
			mine = fmt.Sprint("row.g == ", i)
		}
		fill := strings.NewReplacer("$name", name, "$number", strconv.Itoa(i), "$table", fmt.Sprint("job.t", i%j.tables), "$mine", mine,
			"$soon", shortWait.String(), "$rows", strconv.Itoa(j.rows), "$length", strconv.Itoa(j.list), "$list", "["+list(j.list, "%d")+"]")
		for _, rule := range k.rules {
			fmt.Fprintf(&config, "  - {%s}\n", fill.Replace(strings.ReplaceAll(rule, "$do", do)))
		}
	}
	return config.String()
}
