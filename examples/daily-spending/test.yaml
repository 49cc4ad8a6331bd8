start: 2026-03-01T12:00:00Z
tables:
  payments: id bigint primary key, account bigint, merchant text, amount numeric(12, 2)

steps:
  - insert:
      payments:
        - {id: 1, account: 7, merchant: airline, amount: 9000.00}
        - {id: 2, account: 7, merchant: hotel, amount: 1000.50}
        - {id: 3, account: 8, merchant: hotel, amount: 10000.00}
  - wait: 12h
    expect:
      - rule: daily-spending
        data: {account: 7, total: 10000.50, merchants: 2, window_start: "2026-03-01T00:00:00Z", window_end: "2026-03-02T00:00:00Z"}
