tables:
  customers: id bigint primary key, email text, credit_limit numeric(10, 2), password text
  audit_context: actor text, reason text
rows:
  customers: {id: 1, email: old@example.com, credit_limit: 100, password: first}

steps:
  - transaction:
      - update: {customers: {id: 1, credit_limit: 500, password: second}}
      - insert: {audit_context: {actor: support-7, reason: ticket 4711}}
      - delete: {audit_context: {actor: support-7}}
    expect:
      rule: customer-changed
      data: {who: support-7, why: ticket 4711, op: update, changed: [credit_limit, password], before: {id: 1, credit_limit: 100}, after: {id: 1, credit_limit: 500}}

  - transaction:
      - meta: {data: {actor: signup-service}}
      - insert: {customers: {id: 2, email: new@example.com, credit_limit: 0}}
    expect: {rule: customer-changed, data: {who: signup-service, why: null, ...: <any>}}

  # A change by hand says nothing of itself.
  - delete: {customers: {id: 1}}
    expect: {rule: customer-changed, data: {who: unknown, op: delete, after: null, ...: <any>}}
