name: a cascade runs once and is cut off
servers: [postgres]
schema: create table counters (id int primary key, n int)
sinks: "db: {sql: {}}"
config: |
  max_cascade: 3
  rules:
    - name: bump
      on: {table: counters}
      do: {sink: db, sql: "update counters set n = n + 1 where id = $1", args: [new.id]}
steps:
  - sql: insert into counters values (1, 0)
  - expect: []
  - expect: []
  - expect: []
  - expect: []
  - {query: select n from counters, rows: ["3"]}
  - dead_letters: 1
---
name: active tables keep the history and the latest window
schema: |
  create table clicks (id int primary key, url varchar(9), seen timestamp);
  create table history (url varchar(9), hits int);
  create table latest (url varchar(9), hits int);
sinks: "db: {sql: {}}"
config: |
  rules:
    - name: hits
      on: {table: clicks, op: insert}
      window: {time: new.seen, size: 1m, group_by: {url: new.url}, aggregate: {hits: count()}}
      do:
        - {sink: db, table: history, mode: append, data: {url: url, hits: hits}}
        - {sink: db, table: latest, mode: replace, data: {url: url, hits: hits}}
steps:
  - sql: |
      insert into clicks values (1, 'a''--', '2026-03-01 10:00:00'), (2, 'b', '2026-03-01 10:00:01');
      insert into clicks values (3, 'c', '2026-03-01 10:01:00'), (4, 'c', '2026-03-01 10:01:01');
      insert into clicks values (5, 'd', '2026-03-01 10:02:00')
  - {query: "select url, hits from history order by url", rows: ["a'--\t1", "b\t1", "c\t2"]}
  - {query: "select url, hits from latest", rows: ["c\t2"]}
