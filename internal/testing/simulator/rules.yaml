# One rule of every kind. What they send to "ordered" and "keyed" is compared with a run without faults.
version: 1
source: {url: "postgres://nowhere/simulated", name: simulated}
data_dir: .  # on a disk in memory
max_outbox: ${MAX_OUTBOX}
sinks:  # fakes take their place
  ordered: {webhook: {url: "http://unused.invalid"}}
  keyed: {webhook: {url: "http://unused.invalid/${GENERATION}"}}  # a reload that changes the URL replaces the sink
  filled: {webhook: {url: "http://unused.invalid"}}
  optional: {webhook: {url: "http://unused.invalid"}}
channels:
  - name: rich
    params: [least]
    from: {account: accounts}
    where: account.n >= params.least
    data: "[account.id, account.n]"
    notify: [added, updated, removed]
  - name: census
    params: [least]
    every: 11s
    from: {account: accounts}
    where: account.n >= params.least
    data: account.id
rules:
  - name: row
    on: {table: accounts}
    do: {sink: keyed, data: "[row.id, old.n, new.n]"}
  - name: write
    on: {table: payments, net: false}
    do: {sink: ordered, data: "[row.id, row.amount]"}
  - name: transaction
    on: {transaction: [accounts, payments]}
    when: len(inserted("payments")) > 0
    do: {emit: paid, data: {sum: 'sum(inserted("payments"), .amount)'}}
  - name: emitted
    on: {event: paid}
    throttle: 2s
    do: {sink: ordered, data: event.sum}
  - name: held
    on: {table: accounts}
    when: new.n > 5
    for: 1500ms
    do: {sink: ordered, data: "[true, row.id]"}
    resolve: {sink: ordered, data: "[false, row.id]"}
  - name: debounced
    on: {table: payments}
    by: row.account
    debounce: 700ms
    do: {sink: keyed, data: row.amount}
  - name: unapproved
    on:
      sequence:
        - {as: payment, table: payments, op: [insert, update], by: new.account}
        - {event: approve, by: event.account, absent: true}
      within: 2s
    do: {sink: ordered, data: payment.new.id}
  - name: approved
    on: {event: approve}
    with:
      account: {row: accounts, where: it.id == event.account}
    do: {sink: ordered, data: "[event.account, account.n]"}
  - name: tumbling
    on: {table: payments, op: [insert, update]}
    window: {size: 4s, advance: 2s, group_by: {odd: new.account % 2}, aggregate: {total: sum(new.amount)}}
    do: {sink: ordered}
  - name: standing
    on: {table: accounts}
    window: {size: all, group_by: {odd: row.id % 2}, aggregate: {total: sum(row.n), rows: count()}}
    do: {sink: keyed}
  - name: scheduled
    on: {every: 3s}
    do: {sink: ordered}
  - name: failing
    on: {table: payments, op: insert}
    when: new.amount == 0
    do: {sink: ordered, data: 1 % new.amount}
  # Its answer differs each time, so an action that was sent and then taken back is seen.
  - name: asking
    on: {table: accounts, op: [insert, update]}
    with:
      answer: {query: "select n"}
    do: {sink: ordered, data: "answer[0].n"}
  # It fires once for a key, until it is reset.
  - name: once
    on: {table: accounts}
    throttle: 1000h
    do: {sink: keyed, data: "[-1, row.id]"}
  # It is backfilled.
  - name: mirror
    on: {table: accounts}
    do: {sink: filled, data: "[row.id, new.n]"}
  # Reloads turn it on and off, and with it a copy of payments.
  - name: optional
    enabled: ${OPTIONAL}
    on: {table: accounts, op: update}
    with:
      payments: {rows: payments, where: it.account == new.id}
    do: {sink: optional, data: "sum(payments, .amount)"}
