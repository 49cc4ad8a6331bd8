start: 2026-03-29T12:00:00Z
tables:
  payments: id bigint primary key, shop text, amount numeric(12, 2), paid_at timestamptz

steps:
  # The clocks went forward on this day, so it runs from 23:00 to 22:00 UTC.
  - insert:
      payments:
        - {id: 1, shop: harbour, amount: 100.00, paid_at: "2026-03-28T23:00:00Z"}
        - {id: 2, shop: station, amount: 7.50, paid_at: "2026-03-29T12:00:00Z"}
  - until: 2026-03-29T22:05:00Z
  - insert: {payments: {id: 3, shop: harbour, amount: 5.00, paid_at: "2026-03-29T22:00:00Z"}}
  # One from just before midnight still counts.
  - insert: {payments: {id: 4, shop: harbour, amount: 19.90, paid_at: "2026-03-29T21:59:59Z"}}
  - until: 2026-03-29T22:15:00Z
  - insert: {payments: {id: 5, shop: station, amount: 3.00, paid_at: "2026-03-29T22:15:00Z"}}
    expect:
      - {rule: daily-revenue, data: {day: "2026-03-29", shop: harbour, revenue: 119.90, payments: 2}}
      - {rule: daily-revenue, data: {day: "2026-03-29", shop: station, revenue: 7.50, payments: 1}}
