# Tell the warehouse when an order becomes paid, whether by an insert or by an update.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  orders: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: orders.paid}}

rules:
  - name: order-paid
    on: {table: orders, op: [insert, update]}
    when: new.status == "paid" && old.status != "paid"  # for an insert, old.status is null
    do:
      sink: orders
      key: new.customer_id  # one customer's orders stay in order
      data: {order: new.id, total: new.total}
