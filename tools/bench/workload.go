package main

import (
	"fmt"
	"strings"
)

// plainRule passes every row, and sends the default data.
const plainRule = "rules: [{name: all, on: {table: events}, when: new.amount >= 0, do: {sink: out}}]\n"

// createEvents makes a table with ten columns of mixed types, whose rows have about 200 bytes.
func (s *site) createEvents(name string) {
	s.exec(fmt.Sprintf(`create table %s (id bigint primary key, tenant int not null, account bigint not null, amount numeric(12,2) not null,
		ratio double precision, active boolean, status varchar(16), at %s, url varchar(32), note varchar(200))`,
		name, s.pick("timestamptz", "datetime(6)")))
}

// rowsPerEventSecond spreads rows over event time: a million cover 83 minutes.
const rowsPerEventSecond = 200

// insertThousand makes the rows from an id on. url is Zipf-distributed over 100,000 values: the logarithm of its rank is even.
func (s *site) insertThousand(table string, from, rowsPerSecond int) string {
	id := fmt.Sprintf("(n + %d)", from)
	micros := fmt.Sprintf("%s * %d", s.pick(id+"::bigint", id), 1_000_000/rowsPerSecond)
	at := s.pick("timestamptz '2026-01-01 00:00Z' + "+micros+" * interval '1 microsecond'", "timestamp '2026-01-01 00:00:00' + interval ("+micros+") microsecond")
	return fmt.Sprintf(`insert into %s select %s, n, %s * 7 %% 1000000, n * 1.25, n / 7e0, n %% 2 = 0, 'pending', %s,
		concat('/page/', floor(exp(%s * ln(100001)))), concat(md5(concat(%[2]s, '')), repeat(' and so on', 10)) from numbers`,
		table, id, id, at, s.pick("random()", "rand()"))
}

// insertBulk commits a thousand rows at a time.
func (s *site) insertBulk(table string, from, rows, rowsPerSecond int) {
	for id := from; id < from+rows; id += 1000 {
		s.exec(s.insertThousand(table, id, rowsPerSecond))
	}
}

// insertAtOnce commits all the rows together.
func (s *site) insertAtOnce(table string, from, rows int) {
	txn := get(s.db.Begin())
	for id := from; id < from+rows; id += 1000 {
		get(txn.Exec(s.insertThousand(table, id, rowsPerEventSecond)))
	}
	must(txn.Commit())
}

// updateSingly commits one update at a time, over the first so many ids.
func (s *site) updateSingly(table string, ids, updates int) {
	var script strings.Builder
	for i := range updates {
		fmt.Fprintf(&script, "begin; update %s set amount = amount + 1 where id = %d; commit;", table, i*7919%ids)
		if i%500 == 499 || i == updates-1 {
			s.exec(script.String())
			script.Reset()
		}
	}
}
