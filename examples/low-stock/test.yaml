schema: schema.sql
rows:
  stock: {sku: tea, quantity: 20, minimum: 10}

steps:
  # A short dip says nothing.
  - update: {stock: {sku: tea, quantity: 9}}
  - wait: 4m
  - update: {stock: {sku: tea, quantity: 12}}
  - wait: 10m

  - update: {stock: {sku: tea, quantity: 8}}
  - wait: 3m
  - update: {stock: {sku: tea, quantity: 6}}
  - wait: 2m
    expect: {rule: low-stock, data: {sku: tea, state: low, quantity: 6}}
  - wait: 1h
  - update: {stock: {sku: tea, quantity: 40}}
    expect: {rule: low-stock, data: {sku: tea, state: recovered, quantity: 40}}
