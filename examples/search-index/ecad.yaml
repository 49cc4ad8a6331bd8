# Keep one search document for each product in step with two tables. Null data is a tombstone in a compacted topic.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  index: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: search.products, raw: true}}

rules:
  - name: product-changed
    on: {table: products}
    do: {emit: reindex, data: {id: row.id}}

  - name: tag-changed
    on: {table: tags}
    do: {emit: reindex, data: {id: row.product_id}}

  - name: index-product
    on: {event: reindex}
    by: event.id
    debounce: 1s  # one document for a burst of changes
    with:
      product: {row: products, where: it.id == event.id}
      tags: {rows: tags, where: it.product_id == event.id}
    do:
      sink: index
      data: 'product == null ? null : {id: product.id, name: product.name, tags: map(tags, .tag)}'
