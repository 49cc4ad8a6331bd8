tables:
  listings: id bigint primary key, city text, rent integer

steps:
  - subscribe:
      - {channel: homes, id: modest, params: {city: Oslo, most: 1000}, broker: mailer}
      - {channel: homes, id: roomy, params: {city: Oslo, most: 1500}, broker: mailer}
  - insert: {listings: [{id: 1, city: Oslo, rent: 1200}, {id: 2, city: Bergen, rent: 800}]}
    expect: {rule: homes, sink: mailer, data: {change: added, result: {listing: 1, rent: 1200}, subscriptions: [roomy]}}
  - update: {listings: {id: 1, rent: 950}}
    any_order: true
    expect:
      - {rule: homes, data: {change: added, result: {listing: 1, rent: 950}, subscriptions: [modest]}}
      - {rule: homes, data: {change: updated, result: {listing: 1, rent: 950}, subscriptions: [roomy]}}
  - unsubscribe: {channel: homes, id: roomy}
  - delete: {listings: {id: 1}}
    expect: {rule: homes, data: {change: removed, result: {listing: 1, rent: 950}, subscriptions: [modest]}}
