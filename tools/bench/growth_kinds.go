package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

// ruleKind is one kind of rule, and the axes along which its cost is checked.
type ruleKind struct {
	name string
	// rules are the insides of YAML maps. job.config fills in the copy's $name and $number, $table, $do, the condition
	// $mine that picks a tenant's rows, the duration $soon, the table's number of $rows, and a $list of numbers from 0
	// with its $length.
	rules  []string
	action string // the fields of $do beside the sink
	sql    bool   // the sinks are SQL sinks, and not Kafka
	// params makes the rules channels, and gives the parameters of each subscription.
	params func(j job, subscription int) string
	// writes stands in for writeRows.
	writes func(job, *site) (changes int)
	// actions is what one copy of the rules must send to one sink. It is nil where that depends on the wall clock.
	actions func(job) int
	axes    []axis
}

func (k ruleKind) write(j job, s *site) (changes int) {
	if k.writes == nil {
		return writeRows(j, s)
	}
	return k.writes(j, s)
}

func perRowWritten(actions int) func(job) int { return func(j job) int { return actions * j.rows } }

// common adds to the axes that every rule on a table has.
func common(more ...axis) []axis {
	return append([]axis{byTransaction, byRules, byTables, byKeys}, more...)
}

var closingWindowAxes = []axis{byTransaction, byWindows, byTables, byKeys, byGroups}

func groupParam(_ job, subscription int) string { return fmt.Sprintf(`{"g":%d}`, subscription) }

const (
	inserts  = "table: $table, op: insert, when: $mine"
	updates  = "table: $table, op: update, when: $mine"
	deletes  = "table: $table, op: delete, when: $mine"
	windowOn = "name: $name, on: {table: $table, op: [insert, update]}, do: $do, window: "
	// dayApart puts the updates a day after the inserts, whose windows they then close.
	dayApart  = `time: 'new.at + duration(op == "update" ? "1d" : "0s")', `
	byGroup   = "group_by: {g: row.g}, aggregate: {rows: count(), total: sum(row.n), latest: max(row.id)}"
	notifyAll = "name: $name, params: [g], notify: [added, updated, removed], "
)

var ruleKinds = []ruleKind{
	{
		name: "row", axes: common(byBytes, byTenants, bySinks),
		rules:   []string{"name: $name, on: {table: $table}, when: $mine, do: $do"},
		actions: job.changes,
	}, {
		name: "topics", axes: []axis{{"topics", 20, func(j *job, n int) { j.rows, j.groups = 40_000, n }}},
		rules:  []string{"name: $name, on: {table: $table}, do: $do"},
		action: `topic: '"$name." + string(row.g)'`, actions: job.changes,
	}, {
		name: "row-in-list", axes: []axis{{"list", 1000, func(j *job, n int) { j.list = n }}},
		rules:   []string{"name: $name, on: {table: $table}, when: 'row.n > 0 && row.g in $list', do: $do"},
		actions: job.changes,
	}, {
		name: "writes", axes: []axis{byTransaction, byBytes},
		rules:   []string{"name: $name, on: {table: $table, net: false, op: [insert, update, delete, truncate]}, do: $do"},
		action:  "data: op",
		actions: func(j job) int { return j.changes() + 1 },
	}, {
		name: "transaction", axes: common(),
		rules:  []string{`name: $name, on: {transaction: [$table]}, do: $do, when: 'all(updated("$table"), .new.n > .old.n)'`},
		action: `data: 'len(inserted("$table"))'`, actions: func(j job) int { return j.changes()/j.perTransaction + 1 },
	}, {
		name: "emit", axes: common(byBytes),
		rules: []string{
			"name: $name, on: {table: $table}, do: {emit: $name-a, data: row}",
			"name: $name-a, on: {event: $name-a}, do: {emit: $name-b}",
			"name: $name-b, on: {event: $name-b}, do: $do",
		},
		action: "data: event.id", actions: job.changes,
	}, {
		name: "event", axes: []axis{byTenants},
		rules: []string{
			"name: $name, on: {table: $table}, when: $mine, do: {emit: shared, data: row}",
			"name: $name-event, on: {event: shared}, when: event.g == $number, do: $do",
		},
		actions: job.changes,
	}, {
		name: "message", axes: []axis{byTransaction, byRules, {"bytes", 600, byBytes.set}}, writes: writeMessages,
		rules:  []string{"name: $name, on: {event: message}, do: $do"},
		action: "data: event.id", actions: job.changes,
	}, {
		name: "for", axes: common(byBytes),
		rules: []string{
			"name: $name, on: {table: $table}, when: row.n > 0, for: $soon, do: $do, resolve: $do",
			"name: $name-long, on: {table: $table}, when: row.n > 0, for: 1h, do: $do",
		},
		action: "data: row.id", actions: perRowWritten(2),
	}, {
		// Half of the timers are due at once, and then the other half. The truncate resolves half of the keys.
		name: "for-at-once", axes: []axis{{"keys", 30_000, func(j *job, n int) { j.rows, j.perTransaction = n, n }}},
		rules:  []string{"name: $name, on: {table: $table}, for: $soon, do: $do, resolve: $do"},
		action: "data: row.id", actions: perRowWritten(2),
	}, {
		name: "debounce", axes: common(),
		rules: []string{
			"name: $name, on: {table: $table}, debounce: $soon, do: $do",
			"name: $name-long, on: {table: $table}, debounce: 1h, do: $do",
		},
		action: "data: row.id", actions: job.changes,
	}, {
		name: "throttle", axes: common(byTenants),
		rules:   []string{"name: $name, on: {table: $table}, when: $mine, throttle: 1h, do: $do"},
		actions: perRowWritten(1),
	}, {
		name: "sequence", axes: common(byBytes, byTenants),
		rules:  []string{"name: $name, do: $do, on: {within: 1h, sequence: [{as: a, " + inserts + ", by: row.id}, {as: b, " + updates + ", by: row.id}]}"},
		action: "data: b.new.id", actions: perRowWritten(1),
	}, {
		name: "sequence-joined", axes: []axis{byRowsAKey},
		rules: []string{"name: $name, do: $do, on: {within: 1h, sequence: [{as: a, " + inserts + "}, " +
			"{as: b, table: $table, op: update, when: new.mirror == a.new.id}]}"},
		actions: perRowWritten(1),
	}, {
		name: "all", axes: common(byRowsAKey),
		rules:   []string{"name: $name, do: $do, on: {within: 1h, all: [{as: a, " + updates + ", by: row.g}, {as: b, " + inserts + ", by: row.g}]}"},
		actions: perRowWritten(1),
	}, {
		name: "any", axes: []axis{byTransaction, byRules, byTables},
		rules:   []string{"name: $name, do: $do, on: {any: [{as: a, " + inserts + "}, {as: b, " + updates + "}, {as: c, " + deletes + "}]}"},
		actions: job.changes,
	}, {
		name: "absent", axes: common(byRowsAKey),
		rules: []string{
			"name: $name, do: $do, on: {within: $soon, sequence: [{as: a, " + inserts + ", by: row.g}, {" + deletes + ", by: row.g, absent: true}]}",
			"name: $name-long, do: $do, on: {within: 1h, sequence: [{as: a, " + inserts + ", by: row.g}, {" + updates + ", by: row.g, absent: true}]}",
		},
		actions: perRowWritten(1),
	}, {
		// Each rule has to remember each update until its transaction ends.
		name: "absent-keys", axes: []axis{{"rules", 10, func(j *job, n int) { j.rules, j.rows = n, 2000 }}},
		rules:   []string{"name: $name, do: $do, on: {within: $soon, sequence: [{as: a, " + deletes + ", by: row.id}, {" + updates + ", by: row.id, absent: true}]}"},
		actions: func(j job) int { return j.rows / 2 },
	}, {
		name: "times", axes: []axis{byTransaction, byKeys, byList},
		rules:   []string{"name: $name, do: $do, on: {within: 1h, sequence: [{as: a, table: $table, op: [insert, update], by: row.g, times: $length}]}"},
		actions: func(j job) int { return 2 * j.rows / j.list },
	}, {
		name: "times-later", axes: []axis{byList},
		rules: []string{"name: $name, do: $do, on: {within: 1h, sequence: [{as: a, " + inserts + ", by: row.g, times: $length}, " +
			"{as: b, table: $table, op: update, by: row.g, when: 'new.n > a[0].new.n', times: $length}]}"},
		actions: func(j job) int { return j.rows / j.list },
	}, {
		// The matches of the second rule never complete, and give up their events one by one.
		name: "times-sliding", axes: []axis{byList},
		rules: []string{
			"name: $name, do: $do, on: {within: 1h, sequence: [{as: a, " + deletes + ", by: row.g, times: $length}]}",
			"name: $name-slides, do: $do, on: {within: $soon, sequence: [{as: a, " + inserts + ", by: row.g, times: $length}, {as: b, " + deletes + ", by: row.g}]}",
		},
		actions: func(j job) int { return j.rows / 2 / j.list },
	}, {
		// There are as many ticks a second at both sizes.
		name: "every", axes: []axis{{"rules", 200, func(j *job, n int) { j.rules, j.list = n, n/40 }}}, writes: writeNothing,
		rules: []string{"name: $name, on: {every: $lengthms}, do: $do"},
	}, {
		name: "cron", axes: []axis{{"rules", 200, func(j *job, n int) { j.tenants, j.groups = n, 200 }}},
		rules: []string{
			"name: $name, on: {table: $table}, when: $mine, do: $do",
			"name: $name-yearly, on: {cron: '0 0 29 2 *', zone: Europe/Berlin}, do: $do",
		},
		actions: job.changes,
	}, {
		name: "tumbling", axes: closingWindowAxes,
		rules:   []string{windowOn + "{time: new.at, size: 10m, " + byGroup + "}"},
		actions: func(j job) int { return j.groups },
	}, {
		name: "sliding", axes: closingWindowAxes,
		rules:   []string{windowOn + "{time: new.at, size: 10m, advance: 2m, top: {n: 10, by: rows}, " + byGroup + "}"},
		actions: func(job) int { return 9 * 10 },
	}, {
		// No two of these share their input.
		name: "sliding-own", axes: []axis{byTenants},
		rules:   []string{"when: $mine, " + windowOn + "{time: new.at, size: 10m, advance: 5m, " + byGroup + "}"},
		actions: func(j job) int { return 3 * j.groups },
	}, {
		name: "each-own", axes: []axis{{"tenants", 100, func(j *job, n int) { j.tenants, j.groups, j.perTransaction = n, n, 100 }}},
		rules:   []string{"when: $mine, " + windowOn + "{size: 1h, advance: each, " + byGroup + "}"},
		actions: func(j job) int { return j.groupsTouched(2 * j.rows) },
	}, {
		name: "each-at-once", axes: []axis{{"groups", 50_000, func(j *job, n int) { j.rows, j.perTransaction, j.groups = 2*n, n, n }}},
		rules:   []string{windowOn + "{size: 1h, advance: each, " + byGroup + "}"},
		actions: func(j job) int { return j.groupsTouched(2 * j.rows) },
	}, {
		name: "distinct", axes: []axis{byRules, byKeys, byGroups},
		rules:   []string{windowOn + "{time: new.at, size: 10m, advance: 5m, group_by: {g: row.g}, aggregate: {ids: distinct(row.id)}}"},
		actions: func(j job) int { return 3 * j.groups },
	}, {
		name: "calendar", axes: []axis{byTransaction, byGroups},
		rules:   []string{windowOn + "{" + dayApart + "size: 1d, zone: Europe/Oslo, " + byGroup + "}"},
		actions: func(j job) int { return j.groups },
	}, {
		name: "sessions", axes: []axis{byTransaction, byKeys, byGroups},
		rules:   []string{windowOn + "{" + dayApart + "gap: 10m, " + byGroup + "}"},
		actions: func(j job) int { return j.groups },
	}, {
		// Each row is a session of the one group, and all are open at once.
		name: "open-sessions", axes: []axis{byKeys},
		rules:   []string{windowOn + "{" + dayApart + "gap: 1ms, lateness: 10m, aggregate: {ids: distinct(row.id)}}"},
		actions: func(j job) int { return j.rows },
	}, {
		name: "row-window", axes: closingWindowAxes,
		rules:   []string{windowOn + "{size: $rows rows, " + byGroup + "}"},
		actions: func(j job) int { return 2 * j.groups },
	}, {
		name: "each", axes: common(byGroups, byRowsAKey),
		rules:   []string{windowOn + "{size: 1h, advance: each, " + byGroup + "}"},
		actions: func(j job) int { return j.groupsTouched(2 * j.rows) },
	}, {
		name: "standing", axes: common(byGroups, byRowsAKey),
		rules:   []string{"name: $name, on: {table: $table}, do: $do, window: {size: all, " + byGroup + "}"},
		actions: func(j job) int { return j.groupsTouched(j.changes()) + j.groups },
	}, {
		name: "standing-queue", axes: []axis{{"keys", 5000, func(j *job, n int) { j.rows, j.perTransaction = n, 10 }}}, writes: writeQueue,
		rules:   []string{"name: $name, on: {table: $table}, do: $do, window: {size: all, aggregate: {newest: max(row.id)}}"},
		actions: func(j job) int { return 2*j.rows/j.perTransaction + 1 },
	}, {
		// Ten years lie between the inserts and the deletes, and no group of the window passes having.
		name: "idle-gap", axes: []axis{{"days", 1, func(j *job, n int) { j.list = n }}},
		rules: []string{
			"name: $name, on: {table: $table}, do: $do",
			`name: $name-window, on: {table: $table, op: [insert, delete]}, do: $do, window: {time: 'row.at - duration(op == "insert" ? "3650d" : "0s")', ` +
				"size: $lengthd, advance: 1s, aggregate: {rows: count()}, having: rows > 1000000}",
		},
		actions: job.changes,
	}, {
		name: "row-lookup", axes: common(),
		rules:  []string{"name: $name, on: {table: $table}, with: {other: {row: $table, where: it.id == row.mirror}}, do: $do"},
		action: "data: other", actions: job.changes,
	}, {
		name: "rows-lookup",
		axes: []axis{
			{"keys", 10_000, func(j *job, n int) { j.rows, j.groups = n, n/4 }},
			{"list", 20, func(j *job, n int) { j.rows, j.groups, j.weight = 2000, 2000/n, n }},
		},
		rules:  []string{"name: $name, on: {table: $table}, with: {others: {rows: $table, where: it.g == row.g}}, do: $do"},
		action: "data: 'sum(others, .n)'", actions: job.changes,
	}, {
		name: "rows-shared", axes: []axis{bySharedRows},
		rules:  []string{"name: $name, on: {table: $table}, with: {others: {rows: $table, where: it.g == row.g}}, do: $do"},
		action: "data: 'sum(others, .n)'", actions: job.changes,
	}, {
		name: "standing-shared", axes: []axis{bySharedRows},
		rules: []string{"name: $name, on: {table: $table}, window: {size: all, group_by: {id: row.id, g: row.g}, aggregate: {rows: count()}}, " +
			"with: {others: {rows: $table, where: it.g == g}}, do: $do"},
		action: "data: 'sum(others, .n)'", actions: perRowWritten(5),
	}, {
		name: "sql", axes: []axis{byTransaction, byRules, {"sinks", 2, func(j *job, n int) { j.sinks, j.rows = n, 40_000/n }}}, sql: true,
		rules:  []string{"name: $name, on: {table: $table}, do: $do"},
		action: "table: job.output, data: {id: row.id}", actions: job.changes,
	}, {
		name: "channel", axes: []axis{byTransaction, byKeys, bySubscriptions, {"channels", 3, func(j *job, n int) { j.rules, j.rows = n, 60_000/n }}},
		rules:  []string{notifyAll + "from: {item: $table}, where: item.g == params.g"},
		params: groupParam, actions: perRowWritten(3),
	}, {
		name: "channel-list", axes: []axis{{"list", 1000, func(j *job, n int) { j.list, j.subscriptions = n, 2 }}},
		rules:   []string{notifyAll + "from: {item: $table}, where: item.g in params.g"},
		params:  func(j job, i int) string { return fmt.Sprintf(`{"g":[%s,%d]}`, list(j.list, "%d"), -1-i) },
		actions: perRowWritten(3),
	}, {
		name: "channel-join", axes: []axis{byTransaction, byKeys, bySubscriptions},
		rules:  []string{notifyAll + "from: {owner: job.groups, item: $table}, where: owner.g == params.g && item.g == owner.g"},
		params: groupParam, actions: perRowWritten(3),
	}, {
		// Each transaction writes half of every list, so reading the lists once costs about as much as its changes.
		name: "channel-rows", axes: []axis{{"list", 100, func(j *job, n int) { j.groups, j.perTransaction = j.rows/n, j.rows }}},
		rules: []string{notifyAll + "from: {owner: job.groups}, where: owner.g == params.g, " +
			"with: {items: {rows: $table, where: it.g == owner.g}}, data: 'sum(items, .n)'"},
		params: groupParam, actions: func(j job) int { return j.groupsTouched(j.changes()) + j.groups },
	}, {
		name: "channel-shared", axes: []axis{bySharedRows},
		rules: []string{notifyAll + "from: {item: $table}, where: item.g == params.g && total > 0, " +
			"with: {others: {rows: $table, where: it.g == item.g}, total: {value: 'sum(others, .n)'}}, data: total"},
		params: groupParam, actions: perRowWritten(5),
	}, {
		// Each row is in one subscription's first list, and in every subscription's second.
		name: "channel-lists", axes: []axis{{"list", 400, func(j *job, n int) { j.list, j.groups, j.subscriptions = n, 400, j.rows/n }}},
		rules: []string{"name: $name, params: [ids, g], notify: [added, updated, removed], from: {item: $table}, where: item.id in params.ids && item.g in params.g"},
		params: func(j job, i int) string {
			ids := make([]int, j.list)
			for at := range ids {
				ids[at] = i*j.list + at
			}
			return fmt.Sprintf(`{"ids":%s,"g":[%s]}`, get(json.Marshal(ids)), list(j.list, "%d"))
		},
		actions: perRowWritten(3),
	}, {
		name: "channel-text", axes: []axis{{"subscriptions", 2000, func(j *job, n int) { j.width, j.subscriptions = 300, n }}},
		rules:   []string{notifyAll + "from: {item: $table}, where: item.note + string(item.g) == params.g"},
		params:  func(j job, i int) string { return fmt.Sprintf(`{"g":"%s%d"}`, strings.Repeat("x", j.width), i) },
		actions: perRowWritten(3),
	}, {
		// Every row joins to all of job.groups, of which one row has a subscription.
		name: "channel-hot-key", axes: []axis{{"rows-a-key", 1000, func(j *job, n int) { j.groups, j.subscriptions = n, 1 }}},
		rules:  []string{notifyAll + "from: {owner: job.groups, item: $table}, where: owner.g == params.g && owner.g * 0 == item.g * 0"},
		params: groupParam, actions: perRowWritten(3),
	}, {
		// Each row of the table is also a subscription, so the deletes and the truncate unsubscribe.
		name: "channel-table", axes: []axis{byTransaction, {"subscriptions", 10_000, byKeys.set}},
		rules: []string{notifyAll + "from: {owner: job.groups}, where: owner.g in params.g, initial: true, " +
			`subscriptions: {table: $table, params: {g: 'concat([row.g, -1 - row.id], map($list, -1 - #))'}, broker: '"out"'}`},
		params: func(job, int) string { return `{"g":[]}` },
	}, {
		name: "repetitive", axes: []axis{byTransaction, byKeys, bySubscriptions},
		rules:  []string{"name: $name, params: [g], from: {item: $table}, where: item.g == params.g, every: $soon, recent: {item: $soon}"},
		params: groupParam, actions: perRowWritten(2),
	},
}
