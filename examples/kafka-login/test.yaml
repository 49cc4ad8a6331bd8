tables:
  refunds: id bigint primary key, order_id bigint, amount numeric(12, 2)

tests:
  - name: goes to both clusters
    steps:
      - insert: {refunds: {id: 1, order_id: 7, amount: 4.50}}
        expect:
          - {rule: refund-made, sink: oauth, topic: refunds, key: 7, data: {id: 1, order_id: 7, amount: 4.50}}
          - {rule: refund-made, sink: msk, topic: refunds, key: 7, data: {id: 1, order_id: 7, amount: 4.50}}
