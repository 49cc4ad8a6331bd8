name: a wildcard takes in a table that is made later, and misses no row
schema: create table shop_orders (id int primary key); create table shop_sessions (id int primary key); create table other (id int primary key)
config: |
  rules:
    - {name: all, on: {table: "shop_*", except: [shop_sessions]}, do: {sink: out, data: "[table, op, row.id]"}}
steps:
  - sql: insert into shop_orders values (1); insert into shop_sessions values (1); insert into other values (1)
  - expect: [all: [shop_orders, insert, 1]]
  - sql: create table shop_items (id int primary key); insert into shop_items values (5)
  - ecad: setup
  - expect: [all: [shop_items, insert, 5]]
  - sql: delete from shop_items
  - expect: [all: [shop_items, delete, 5]]
  - sql: create table shop_tags (id int); insert into shop_tags values (6)
  - ecad: setup
  - sql: delete from shop_tags
  - expect: [all: [shop_tags, insert, 6], all: [shop_tags, delete, 6]]
  - sql: alter table other rename to shop_other
  - ecad: setup
  - expect: [all: [shop_other, insert, 1]]
  - sql: insert into shop_items values (7); drop table shop_items; create table shop_items (id int primary key); insert into shop_items values (8)
  - ecad: setup
  - sql: insert into shop_items values (9)
  - expect: [all: [shop_items, insert, 7], all: [shop_items, insert, 8], all: [shop_items, insert, 9]]
---
name: a published table that takes another's name brings each row once
servers: [postgres]
schema: create table shop_a (id int primary key); create table shop_b (id int primary key)
config: |
  rules:
    - {name: all, on: {table: "shop_*"}, do: {sink: out, data: "[table, op, row.id]"}}
steps:
  - sql: insert into shop_a values (1); drop table shop_a; alter table shop_b rename to shop_a; insert into shop_a values (2)
  - expect: [all: [shop_a, insert, 1], all: [shop_a, insert, 2]]
---
name: one rule tells tenants apart
servers: [postgres]
schema: create schema t1; create schema t2; create table t1.users (id int primary key); create table t2.users (id int primary key); insert into t1.users values (1)
config: |
  rules:
    - {name: users, on: {table: "t*.users"}, backfill: true, do: {sink: out, data: "[schema, row.id]"}}
    - {name: whole, on: {table: "t*.users", op: [delete]}, do: {sink: out}}
    - {name: exact, on: {table: t2.users, op: [delete]}, with: {schema: {value: '"mine"'}}, do: [{sink: out}, {sink: out, data: schema}]}
steps:
  - expect: [users: [t1, 1]]
  - sql: insert into t2.users values (1)
  - expect: [users: [t2, 1]]
  - sql: delete from t2.users
  - expect:
      - users: [t2, 1]
      - whole: {op: delete, schema: t2, table: users, key: {id: 1}, old: {id: 1}, new: null, changed: []}
      - exact: {op: delete, table: users, key: {id: 1}, old: {id: 1}, new: null, changed: []}
      - exact: mine
---
name: a first backfill shows each row once, also one that the log has shown
servers: [mysql]
schema: create table a (id int primary key); create table bag (id int); insert into a values (1); insert into bag values (3)
config: |
  rules:
    - {name: r, on: {table: [a, bag]}, backfill: true, do: {sink: out, data: row.id}}
steps:
  - sql: insert into a values (2); insert into bag values (3)
  - expect: [r: 2, r: 3, r: 1, r: 3]
  - ecad: setup
  - expect: []
---
name: a wildcard that matches nothing at first keeps its rules' state as tables come
servers: [postgres, mariadb]
schema: create table other (id int primary key)
config: |
  tables: {"log_*": {redact: [secret]}}
  rules:
    - {name: pair, on: {sequence: [{table: "log_*", as: a}, {table: "log_*", as: b}], within: 1h}, do: {sink: out, data: "[a.table, b.table, b.new]"}}
    - {name: count, on: {transaction: "log_*"}, do: {sink: out, data: '[len(inserted("log_*")), len(inserted("log_b"))]'}}
steps:
  - sql: create table log_a (id int primary key); insert into log_a values (1)
  - ecad: setup
  - expect: [count: [1, 0]]
  - sql: create table log_b (id int primary key, secret text); insert into log_b values (2, 'hunter2')
  - ecad: setup
  - expect: [pair: [log_a, log_b, {id: 2}], count: [1, 1]]
---
name: the log shows a table that was made and dropped while ecad was away
servers: [mysql, mariadb]
schema: create table source (id int primary key); insert into source values (1)
config: |
  rules:
    - {name: all, on: {table: "tmp_*"}, do: {sink: out, data: "[table, op, row.id]"}}
steps:
  - sql: create table tmp_a (id int primary key); insert into tmp_a values (2); update tmp_a set id = 3; drop table tmp_a; create table tmp_b as select * from source
  - expect: [all: [tmp_a, insert, 2], all: [tmp_a, delete, 2], all: [tmp_a, insert, 3], all: [tmp_b, insert, 1]]
  - sql: create table next like tmp_b; insert into next values (1); rename table tmp_b to gone, next to tmp_b; delete from tmp_b
  - expect: [all: [tmp_b, delete, 1]]
  - sql: drop table tmp_b; rename table source to tmp_b
  - expect: [all: [tmp_b, insert, 1]]
---
name: a table that cannot be watched stops nothing, and its updates work
servers: [postgres]
schema: |
  create table keyed (id int primary key); create table bag (n int); create unlogged table scratch (id int primary key);
  insert into bag values (1)
config: |
  tables: {"*": {old_rows: none}}
  rules:
    - {name: all, on: {table: "*"}, do: {sink: out, data: "[table, op]"}}
steps:
  - sql: update bag set n = 2; insert into scratch values (1); insert into keyed values (1)
  - expect: [all: [keyed, insert]]
  - sql: alter table bag add primary key (n); delete from keyed; alter table keyed drop constraint keyed_pkey
  - ecad: setup
  - sql: insert into keyed values (2); update keyed set id = 3
  - expect: [all: [keyed, delete], all: [bag, insert]]
---
name: except needs a wildcard
servers: [postgres]
schema: create table a (id int primary key)
config: |
  rules:
    - {name: r, on: {table: a, except: [b]}, do: {sink: out}}
refused: [except, wildcard]
---
name: a new table gets a copy for its old rows, and another when it is made again
servers: [postgres]
schema: create table first (id int primary key, v int); insert into first values (1, 0)
config: |
  tables: {"*": {old_rows: copy}}
  rules:
    - {name: r, on: {table: "*"}, do: {sink: out, data: "[table, op, old.v, new.v]"}}
steps:
  - sql: create table late (id int primary key, v int); insert into late values (1, 10); update first set v = 1
  - ecad: setup
  - sql: update late set v = 11
  - expect: [r: [first, update, 0, 1], r: [late, insert, null, 10], r: [late, update, 10, 11]]
  - sql: update late set v = 12; drop table late; create table late (id int primary key, v int); insert into late values (1, 20)
  - ecad: setup
  - sql: update late set v = 21
  - expect: [r: [late, update, 11, 12], r: [late, insert, null, 20], r: [late, update, 20, 21]]
---
name: a table that is named like a wildcard does not take its place
servers: [postgres]
schema: create table a (id int primary key, secret text)
config: |
  tables: {"*": {redact: [secret]}}
  rules:
    - {name: r, on: {table: "a*"}, do: {sink: out, data: "[table, row]"}}
steps:
  - sql: create table "*" (id int primary key, secret text); create table "a*" (id int primary key); insert into "a*" values (1)
  - ecad: setup
  - sql: insert into a values (2, 'hunter2')
  - expect: [r: [a, {id: 2}]]
