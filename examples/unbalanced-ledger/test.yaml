tables:
  entries: id bigint primary key, account text, amount numeric(18, 2)

steps:
  # Decimals are exact, so these cancel.
  - insert:
      entries:
        - {id: 1, account: cash, amount: 0.10}
        - {id: 2, account: cash, amount: 0.20}
        - {id: 3, account: sales, amount: -0.30}
  - update: {entries: {id: 1, amount: 0.11}}
    expect: {rule: unbalanced-ledger, data: {transaction: <any>, difference: 0.01}}
  - transaction:
      - delete: {entries: {id: 2}}
      - savepoint: correction
      - update: {entries: {id: 3, amount: -0.10}}
      - rollback_to: correction
    expect: {rule: unbalanced-ledger, data: {transaction: <any>, difference: -0.20}}
