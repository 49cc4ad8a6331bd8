env: {LARGE_ORDER: 500}
tables:
  orders: id bigint primary key, customer text, total numeric(12, 2)

steps:
  - insert: {orders: {id: 1, customer: Corner Shop, total: 499.99}}
  - insert: {orders: {id: 2, customer: "Tea & <Co>", total: 500}}
    expect:
      rule: large-order
      data: {text: "Tea &amp; &lt;Co&gt; ordered for $500.00"}
