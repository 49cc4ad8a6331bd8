tables:
  outbox: id bigint primary key, aggregate text, aggregate_id text, payload jsonb

steps:
  - transaction:
      - insert: {outbox: {id: 1, aggregate: order, aggregate_id: A-17, payload: {event: placed, total: 12.50}}}
      - insert: {outbox: {id: 2, aggregate: stock, aggregate_id: tea, payload: {event: reserved}}}
      - delete: {outbox: [{id: 1}, {id: 2}]}
    expect:
      - {rule: outbox, topic: events.order, key: A-17, data: {event: placed, total: 12.50}}
      - {rule: outbox, topic: events.stock, key: tea, data: {event: reserved}}
  - insert: {outbox: {id: 3, aggregate: order, aggregate_id: A-18, payload: {event: placed}}}
    rollback: true
