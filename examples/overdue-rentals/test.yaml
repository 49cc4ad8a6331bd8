tables:
  rentals: id bigint primary key, customer_id bigint, fee numeric(8, 2), due_at timestamptz, returned_at timestamptz
  contacts: id bigint primary key, customer_id bigint, email text
start: 2026-03-02T09:00:00Z
rows:
  contacts:
    - {id: 1, customer_id: 7, email: home@example.com}
    - {id: 2, customer_id: 7, email: null}
    - {id: 3, customer_id: 7, email: work@example.com}

steps:
  - insert:
      rentals:
        - {id: 1, customer_id: 7, fee: 4.5, due_at: 2026-03-03T11:00:00Z}
        - {id: 2, customer_id: 7, fee: 9, due_at: 2026-03-03T11:00:00Z}
  # One is extended by a day, and the other comes back within the hour.
  - update: {rentals: {id: 1, due_at: 2026-03-04T11:00:00Z}}
  - until: 2026-03-03T11:59:00Z
  - update: {rentals: {id: 2, returned_at: 2026-03-03T11:59:00Z}}

  - until: 2026-03-04T12:00:00Z
    expect:
      - {rule: overdue, time: 2026-03-04T12:00:00Z, data: {to: home@example.com, text: Rental 1 (4.50) was due on 4 Mar at 12:00}}
      - {rule: overdue, data: {to: work@example.com, text: <any>}}
  - update: {rentals: {id: 1, returned_at: 2026-03-04T12:00:00Z}}
    expect: {rule: overdue, data: {closed: 1}}
