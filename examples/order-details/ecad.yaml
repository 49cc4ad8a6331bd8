# Send a paid order with its customer and its items, all as they were when it was paid.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  warehouse: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: orders.to-ship}}

rules:
  - name: ship-order
    on: {table: orders, op: [insert, update]}
    with:
      customer: {row: customers, where: it.id == new.customer_id}
      items: {rows: items, where: it.order_id == new.id}
      risk: {get: "${RISK_URL}", params: {customer: new.customer_id}}  # asked now, and only if the rule fires
    when: new.status == "paid" && old.status != "paid"
    do:
      sink: warehouse
      data:
        order: new.id
        address: customer.address
        items: 'map(items, {sku: .sku, quantity: .quantity})'
        total: sum(items, .price * .quantity)
        hold: risk.score > 0.8
