# Keep a table of orders and revenue by status, without ever scanning the orders again.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  db: {sql: {}}  # the source's own database

rules:
  - name: totals
    on: {table: orders}
    window:
      size: all  # the table's current rows: updates and deletes retract
      group_by: {status: row.status}
      aggregate: {orders: count(), revenue: sum(row.total)}
    do: {sink: db, table: order_totals, mode: upsert}
