name: a deadline comes from the row
schema: create table rentals (id int primary key, due timestamp null, back int)
config: |
  rules:
    - {name: overdue, on: {table: rentals}, when: new.back == null, at: new.due, do: {sink: out, data: new.id}, resolve: {sink: out, data: -row.id}}
steps:
  - sql: insert into rentals values (1, '2022-05-01 10:00:00', null), (2, '2037-01-01 00:00:00', null), (3, null, null)
  - expect: [overdue: 1]
  - sql: update rentals set due = '2023-01-01 00:00:00' where id = 2
  - expect: [overdue: 2]
  - sql: update rentals set back = 1
  - {expect: [overdue: -1, overdue: -2], any_order: true}
---
name: an action for each item, with a condition of its own
schema: create table teams (id int primary key); create table people (id int primary key, team int, email varchar(20)); insert into people values (1, 7, 'a@example.com'), (2, 7, null), (3, 7, 'c@example.com')
config: |
  rules:
    - name: tell
      on: {table: teams}
      with: {members: {rows: people, where: it.team == new.id}}
      do:
        - {sink: out, for_each: members, when: each.email != null, data: each.email}
        - {sink: out, when: len(members) > 5, data: '"large"'}
steps:
  - sql: insert into teams values (7)
  - expect: [tell: a@example.com, tell: c@example.com]
---
name: text for people, and rows without their secrets
schema: create table bills (id int primary key, total numeric(8, 2), email varchar(20), sent timestamp)
config: |
  rules:
    - name: b
      on: {table: bills}
      do:
        sink: out
        data:
          text: 'format("%.2f on %s", new.total * 1.1, formatTime(new.sent, "%F %H:%M", "Asia/Tokyo"))'
          next: 'addDate(startOf(new.sent, "month"), 0, 1, 0)'
          row: 'merge(omit(new, ["email", "sent", "total"]), {who: sha256(new.email)})'
steps:
  - sql: insert into bills values (1, 100, 'abc', '2026-03-01 09:30:00')
  - expect:
      - b: {text: "110.00 on 2026-03-01 18:30", next: "2026-04-01T00:00:00Z", row: {id: 1, who: ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad}}
---
name: who made the change
source: "meta_table: audit"
schema: create table prices (id int primary key); create table audit (actor varchar(9))
config: |
  rules:
    - {name: p, on: {table: prices}, do: {sink: out, data: "[new.id, txn.meta.actor]"}}
steps:
  - sql: begin; insert into prices values (1); insert into audit values ('svc-7'); insert into prices values (2); commit; insert into prices values (3)
  - expect: [p: [1, svc-7], p: [2, svc-7], p: [3, null]]
---
name: a backfill fires the deadlines that are past, and waits for the others
schema: |
  create table rentals (id int primary key, due timestamp null);
  insert into rentals values (1, '2022-05-01 10:00:00'), (2, '2037-01-01 00:00:00'), (3, null)
config: |
  rules:
    - {name: overdue, on: {table: rentals}, backfill: true, at: new.due, do: {sink: out, data: new.id}}
steps:
  - expect: [overdue: 1]
  - ecad: backfill overdue
  - expect: []
  - sql: update rentals set due = '2022-06-01 10:00:00'
  - {expect: [overdue: 1, overdue: 2, overdue: 3], any_order: true}
---
name: a message anywhere in its transaction says who made it
servers: [postgres]
schema: create table prices (id int primary key)
config: |
  rules:
    - {name: p, on: {table: prices}, do: {sink: out, data: "[new.id, txn.meta, keys(txn)]"}}
    - {name: plain, on: {table: prices}, when: new.id == 4, do: {sink: out, data: new.id}}
steps:
  - sql: begin; insert into prices values (1); select pg_logical_emit_message(true, 'ecad', '{"actor":"a"}'); select pg_logical_emit_message(true, 'ecad', '{"actor":"b"}'); commit
  - sql: begin; select pg_logical_emit_message(false, 'ecad', '{"actor":"c"}'); insert into prices values (2); commit
  - sql: begin; savepoint s; select pg_logical_emit_message(true, 'ecad', '{"actor":"d"}'); rollback to s; insert into prices values (3); commit
  - sql: begin; select pg_logical_emit_message(true, 'ecad', 'nobody'); insert into prices values (4); commit
  - expect: [p: [1, {actor: b}, [id, position, time]], p: [2, null, [id, position, time]], p: [3, null, [id, position, time]], plain: 4]
  - dead_letters: 1
---
name: a retried firing keeps who made the change
source: "meta_table: audit"
schema: create table prices (id int primary key); create table rates (id int primary key, rate int); create table audit (actor varchar(9))
config: |
  rules:
    - {name: p, on: {table: prices}, with: {r: {row: rates}}, do: {sink: out, data: "[6 / (r.rate ?? 0), txn.meta.actor]"}}
steps:
  - sql: begin; insert into audit values ('first'), ('last'); insert into prices values (1); delete from audit; commit
  - expect: []
  - dead_letters: 1
  - sql: insert into rates values (1, 2)
  - expect: []
  - ecad: dlq retry --all
  - expect: [p: [3, last]]
---
name: a SQL action for each item
schema: create table orders (id int primary key, n int); create table parcels (id int primary key)
sinks: "db: {sql: {}}"
config: |
  rules:
    - {name: pack, on: {table: orders}, do: {sink: db, for_each: 1..new.n, when: each != 2, table: parcels, data: {id: new.id + each}}}
steps:
  - sql: insert into orders values (10, 3)
  - expect: []
  - {query: select id from parcels order by id, rows: ["11", "13"]}
