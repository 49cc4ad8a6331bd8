tables:
  orders: id bigint primary key, customer_id bigint, status text default 'new', total numeric(12, 2)
rows:
  orders: {id: 1, customer_id: 7, total: 19.90}

tests:
  - name: fires once, when the status changes
    steps:
      - update: {orders: {id: 1, status: paid}}
        expect: {rule: order-paid, key: 7, topic: orders.paid, data: {order: 1, total: 19.90}}
      - update: {orders: {id: 1, total: 18.90}}

  - name: sees only how a transaction ends
    steps:
      - transaction:
          - update: {orders: {id: 1, status: paid}}
          - update: {orders: {id: 1, status: refunded}}
          - insert: {orders: {id: 2, customer_id: 8, total: 5}}
          - update: {orders: {id: 2, status: paid, total: 4.50}}
        expect: {rule: order-paid, data: {order: 2, total: 4.50}}

  - name: ignores a rollback
    steps:
      - update: {orders: {id: 1, status: paid}}
        rollback: true
        expect: []
