tables:
  orders: id bigint primary key, status text, total numeric(12, 2)
rows:
  orders: [{id: 1, status: new, total: 10}, {id: 2, status: paid, total: 2.50}]

steps:
  - wait: 0s  # the rows from before ecad started
    expect:
      - {rule: totals, data: {table: order_totals, mode: upsert, data: {status: new, orders: 1, revenue: 10}}}
      - {rule: totals, data: {data: {status: paid, orders: 1, revenue: 2.50}, ...: <any>}}
  - update: {orders: {id: 1, status: paid}}
    expect:
      - {rule: totals, data: {data: {status: new, orders: 0, revenue: 0}, ...: <any>}}
      - {rule: totals, data: {data: {status: paid, orders: 2, revenue: 12.50}, ...: <any>}}
