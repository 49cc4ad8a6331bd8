tables:
  products: id bigint primary key, slug text, name text, price numeric(10, 2), views bigint default 0
rows:
  products: {id: 1, slug: tea, name: Tea, price: 4}

steps:
  - update: {products: {id: 1, views: 1}}
  - update: {products: {id: 1, price: 4.50}}
    expect: {rule: purge-product, data: {paths: [/products/tea]}}
  - update: {products: {id: 1, slug: green-tea}}
    expect: {rule: purge-product, data: {paths: [/products/tea, /products/green-tea]}}
  - truncate: products
    expect: {rule: purge-all, data: {paths: ["/products/*"]}}
