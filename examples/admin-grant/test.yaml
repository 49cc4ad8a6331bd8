tables:
  users: id bigint primary key, role text, password_hash text
  audit_log: id bigint primary key, user_id bigint, action text
rows:
  users: [{id: 1, role: member}, {id: 2, role: member}]

steps:
  - transaction:
      - update: {users: {id: 1, role: admin}}
      - insert: {audit_log: {id: 1, user_id: 1, action: grant_admin}}
  # An audit row for someone else is no excuse.
  - transaction:
      - update: {users: {id: 2, role: admin}}
      - insert: {users: {id: 3, role: admin}}
      - insert: {audit_log: {id: 2, user_id: 1, action: grant_admin}}
    expect: {rule: unaudited-admin, data: {users: [3, 2]}}
  - update: {users: {id: 2, password_hash: changed}}
