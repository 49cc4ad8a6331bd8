tables:
  customers: code text primary key, name text, email text, visits int

steps:
  - insert: {customers: {code: c1, name: Ada, email: ada@example.com}}
    expect: {rule: sync-contact, method: PUT, path: /contacts/c1, params: {notify: false}, data: {name: Ada, email: ada@example.com}}
  - update: {customers: {code: c1, visits: 1}}
    expect: []
  # A new key is another contact. Its slash stays inside the segment.
  - update: {customers: {where: {code: c1}, set: {code: no/7}}}
    expect:
      - {rule: sync-contact, method: DELETE, path: /contacts/c1}
      - {rule: sync-contact, method: PUT, path: /contacts/no%2F7}
  - insert: {customers: {code: .., name: Eve}}
    dead: {rule: sync-contact, cause: another path}
