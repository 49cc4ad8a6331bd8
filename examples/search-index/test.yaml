tables:
  products: id bigint primary key, name text
  tags: product_id bigint, tag text, primary key (product_id, tag)

steps:
  - insert: {products: {id: 1, name: Tea}, tags: [{product_id: 1, tag: green}, {product_id: 1, tag: drink}]}
  - wait: 1s
    expect: {rule: index-product, key: 1, data: {id: 1, name: Tea, tags: [drink, green]}}
  - delete: {tags: {product_id: 1, tag: green}}
  - wait: 1s
    expect: {rule: index-product, key: 1, data: {id: 1, name: Tea, tags: [drink]}}
  - delete: {tags: {product_id: 1}, products: {id: 1}}
  - wait: 1s
    expect: {rule: index-product, key: 1, data: null}
