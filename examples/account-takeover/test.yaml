tables:
  users: id bigint primary key, password_hash text
  payouts: id bigint primary key, user_id bigint, amount numeric(12, 2)
rows:
  users: {id: 1, password_hash: old}

tests:
  - name: no second factor
    steps:
      - update: {users: {id: 1, password_hash: new}}
      - wait: 10m
      - insert: {payouts: {id: 5, user_id: 1, amount: 900}}
        expect: {rule: account-takeover, data: {user: 1, payout: 5, amount: 900}}

  - name: a second factor between them
    steps:
      - update: {users: {id: 1, password_hash: new}}
      - event: {name: second-factor, data: {user: 1}}
      - insert: {payouts: {id: 5, user_id: 1, amount: 900}}
        expect: []

  - name: long after
    steps:
      - update: {users: {id: 1, password_hash: new}}
      - wait: 61m
      - insert: {payouts: {id: 5, user_id: 1, amount: 900}}
        expect: []
