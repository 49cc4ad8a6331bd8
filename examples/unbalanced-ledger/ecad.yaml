# Page someone when a transaction changes the ledger's sum: in double-entry books, none may.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  pager: {webhook: {url: "${PAGER_URL}", secret: "${PAGER_SECRET}"}}

rules:
  - name: unbalanced-ledger
    on: {transaction: entries}
    with:
      difference:
        value: >-
          sum(inserted("entries"), .amount) - sum(deleted("entries"), .amount)
          + sum(updated("entries"), .new.amount - .old.amount)
    when: difference != 0
    do:
      sink: pager
      data: {transaction: txn.id, difference: difference}
