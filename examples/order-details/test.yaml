tables:
  customers: id bigint primary key, address text
  orders: id bigint primary key, customer_id bigint, status text
  items: order_id bigint, sku text, quantity integer, price numeric(10, 2), primary key (order_id, sku)
rows:
  customers: {id: 7, address: 1 Quay Street}

tests:
  - name: sees the items that follow in its transaction
    replies:
      - {lookup: risk, for: {customer: 7}, value: {score: 0.1}}
    steps:
      - transaction:
          - insert: {orders: {id: 1, customer_id: 7, status: paid}}
          - insert: {items: [{order_id: 1, sku: tea, quantity: 3, price: 4.10}, {order_id: 1, sku: pot, quantity: 1, price: 20}]}
        expect:
          rule: ship-order
          data:
            order: 1
            address: 1 Quay Street
            items: [{sku: pot, quantity: 1}, {sku: tea, quantity: 3}]
            total: 32.30
            hold: false

  - name: a failed request is a dead letter
    replies:
      - {lookup: risk, error: timed out}
    steps:
      - insert: {orders: {id: 1, customer_id: 7, status: paid}}
        dead: {rule: ship-order, cause: timed out}
