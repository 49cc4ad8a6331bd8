# Purge a product's pages from a cache when something that they show has changed.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  cache: {webhook: {url: "${PURGE_URL}", raw: true}}

rules:
  - name: purge-product
    on: {table: products, columns: [slug, name, price]}  # not views
    do:
      sink: cache
      data:
        paths: 'map(uniq(filter([old.slug, new.slug], # != null)), "/products/" + #)'

  - name: purge-all
    on: {table: products, op: truncate}
    do:
      sink: cache
      data: {paths: ['"/products/*"']}
