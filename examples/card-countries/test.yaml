tables:
  charges: id bigint primary key, card text, country char(2), amount numeric(12, 2)

steps:
  - insert: {charges: {id: 1, card: A, country: DE, amount: 1}}
  - wait: 6m
  - insert: {charges: {id: 2, card: A, country: FR, amount: 20}}
  - wait: 6m
  # The first has left the window.
  - insert: {charges: [{id: 3, card: A, country: BR, amount: 300}, {id: 4, card: B, country: US, amount: 5}]}
  - insert: {charges: {id: 5, card: A, country: US, amount: 4000}}
    expect: {rule: card-countries, key: A, data: {card: A, countries: 3, spent: 4320}}
  - insert: {charges: {id: 6, card: A, country: JP, amount: 1}}
