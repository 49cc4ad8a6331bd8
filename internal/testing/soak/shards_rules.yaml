# More rules for a run with shards, under the conditions of cluster_rules.yaml. Those that a pause or a reload acts on
# read visits, to which nothing is written while the cluster and the reference differ.
  - name: due
    on: {table: stock}
    when: new.n > 2
    at: txn.time + duration("1s")
    do: {sink: out, data: "[true, row.id, row.n]"}
    resolve: {sink: out, data: "[false, row.id, row.n]"}
  - name: best
    on: {table: payments}
    window: {size: 6s, advance: 3s, group_by: {item: new.item}, aggregate: {total: sum(new.amount)}, top: {n: 2, by: total}}
    do: {sink: out}
  - name: session
    on: {table: payments}
    window: {gap: 1s, group_by: {item: new.item}, aggregate: {total: sum(new.amount)}}
    do: {sink: out}
  - name: counted
    on: {table: payments}
    window: {size: 5 rows, group_by: {item: new.item}, aggregate: {total: sum(new.amount)}}
    do: {sink: out}
  - name: paired # by so many keys that each shard has matches pending at each raise
    on:
      sequence:
        - {as: payments, table: payments, op: insert, by: new.id % 32, times: 2}
      within: 4w
    do: {sink: out, data: "map(payments, .new.id)"}
  - name: scattered
    on: {table: payments, op: insert}
    with:
      low: {rows: stock, where: it.n < 3}
    do: {sink: out, for_each: low, key: each.id, data: "[new.id, each.n]"}
  - name: repeatable
    on: {table: payments, op: insert}
    by: new.item
    do: {sink: plain, data: new.id}
  - name: latest
    on: {table: payments, op: insert}
    by: new.item
    do: {sink: db, table: latest, mode: upsert, data: {bookkeeper: '"BOOKKEEPER"', item: new.item, payment: new.id}}
  - name: pausable
    on: {table: visits}
    by: new.id % 16
    do: {sink: out, data: new.id}
  - name: http-backfill
    on: {table: products}
    when: row.id % 25 == 0
    do: {sink: out, data: row.id}
