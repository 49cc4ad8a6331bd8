# One rule of every kind, beside the oracle's. The reference must be able to give the same actions, so a rule that
# measures time reads only stock and payments, and one that hears an HTTP event reads nothing that changes.
# cluster_load.go says why.
  - name: transaction
    on: {transaction: [stock, payments]}
    when: len(inserted("payments")) > 0
    do: {emit: paid, data: {sum: 'sum(inserted("payments"), .amount)'}}
  - name: emitted
    on: {event: paid}
    do: {sink: out, data: event.sum}
  - name: throttled
    on: {table: payments, op: insert}
    by: new.item % 4
    throttle: 2s
    do: {sink: out, data: new.id}
  - name: write
    on: {table: stock, net: false}
    do: {sink: out, data: "[row.id, old.n, new.n]"}
  - name: held
    on: {table: stock}
    when: new.n > 3
    for: 1500ms
    do: {sink: out, data: "[true, row.id, row.n]"}
    resolve: {sink: out, data: "[false, row.id, row.n]"}
  - name: debounced
    on: {table: payments, op: insert}
    by: new.item
    debounce: 700ms
    with:
      item: {row: stock, where: it.id == new.item}
    do: {sink: out, data: "[new.id, item.n]"}
  - name: restocked
    on:
      sequence:
        - {as: payment, table: payments, op: insert, by: new.item}
        - {as: delivery, table: stock, op: update, by: new.id}
      within: 2s
    do: {sink: out, data: "[payment.new.id, delivery.new.n]"}
  - name: unrestocked
    on:
      sequence:
        - {as: payment, table: payments, op: insert, by: new.item}
        - {table: stock, op: update, when: new.n > 7, by: new.id, absent: true}
      within: 6s
    do: {sink: out, data: payment.new.id}
  - name: both
    on:
      all:
        - {as: payment, table: payments, op: insert, by: new.item}
        - {as: delivery, table: stock, op: update, by: new.id}
      within: 3s
    do: {sink: out, data: "[payment.new.id, delivery.new.n]"}
  - name: either
    on:
      any:
        - {as: payment, table: payments, op: insert, when: new.amount > 5, by: new.item}
        - {as: delivery, table: stock, op: update, when: new.n > 7, by: new.id}
    do: {sink: out, data: "[payment.new.id, delivery.new.n]"}
  - name: queried
    on: {table: payments, op: insert}
    with: # the timeout outlasts every fault, which would otherwise make a dead letter
      depots: {query: "select id, name from depots order by id", timeout: 5m}
    do: {sink: out, data: "[new.id, depots[new.item % 3].name]"}
  - name: booked
    on: {table: payments, op: insert}
    do: {sink: db, table: ledger, data: {bookkeeper: '"BOOKKEEPER"', payment: new.id}}
  - name: moving
    on: {table: payments}
    window: {size: 5s, advance: each, group_by: {item: new.item}, aggregate: {total: sum(new.amount)}}
    do: {sink: out}
  - name: sliding
    on: {table: payments}
    window: {size: 8s, advance: 2s, group_by: {lot: new.id % 4}, aggregate: {total: sum(new.amount)}}
    do: {sink: out}
  - name: standing
    on: {table: stock}
    window: {size: all, group_by: {lot: row.id % 4}, aggregate: {total: sum(row.n)}}
    do: {sink: out}
  - name: scheduled
    on: {every: 3s}
    do: {sink: out}
  - name: failing
    on: {table: payments, op: insert}
    when: new.amount == 0
    do: {sink: out, data: 1 % new.amount}
  - name: http-event
    on: {event: scanned}
    with:
      depot: {row: depots, where: it.id == event.depot}
    do: {sink: out, data: "[event.round, depot.name]"}
  - name: http-pattern
    on:
      sequence:
        - {as: scans, event: scanned, by: event.depot, times: 3}
      within: 4w
    do: {sink: out, data: "map(scans, .round)"}
  - name: http-window
    on: {event: scanned}
    window: {size: 7 rows, aggregate: {total: sum(event.round)}}
    do: {sink: out}
channels:
  - name: listed
    params: [first, last]
    from: {listing: listings}
    where: listing.id >= params.first && listing.id <= params.last
    data: listing.id
  - name: census
    params: [least]
    every: 5s
    from: {item: stock}
    where: item.n >= params.least
    data: "[item.id, item.n]"
    subscriptions: {table: depots, params: {least: row.id + 6}, broker: '"out"'}
