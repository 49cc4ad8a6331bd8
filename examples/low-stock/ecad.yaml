# Say when stock has been low for five minutes, and again when it recovers.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  buyers: {webhook: {url: "${BUYERS_URL}"}}

rules:
  - name: low-stock
    on: {table: stock}
    when: new.quantity < new.minimum
    for: 5m
    do: {sink: buyers, data: {sku: key.sku, state: '"low"', quantity: new.quantity}}
    resolve: {sink: buyers, data: {sku: key.sku, state: '"recovered"', quantity: new.quantity}}
