env: {LARGE_ORDER: 500}
tables:
  orders: id bigint primary key, customer text, total numeric(12, 2), placed_at timestamptz

steps:
  - insert: {orders: {id: 1, customer: Corner Shop, total: 499.99, placed_at: 2026-03-02T01:00:00Z}}
  - insert: {orders: {id: 2, customer: "Tea & <Co>", total: 500, placed_at: 2026-03-02T01:30:00Z}}
    expect:
      rule: large-order
      data: {text: "Tea &amp; &lt;Co&gt; ordered for $500.00 on 1 Mar 2026 at 20:30"}
