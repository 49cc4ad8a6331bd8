# Report users who became admins in a transaction that wrote no audit row for them.
version: 1
source:
  url: ${DATABASE_URL}

tables:
  users: {redact: password_hash}

sinks:
  security: {webhook: {url: "${SECURITY_URL}"}}

rules:
  - name: unaudited-admin
    on: {transaction: [users, audit_log]}
    with:
      created: {value: 'map(filter(inserted("users"), .role == "admin"), .id)'}
      promoted: {value: 'map(filter(updated("users"), .new.role == "admin" && .old.role != "admin"), .new.id)'}
      audited: {value: 'map(filter(inserted("audit_log"), .action == "grant_admin"), .user_id)'}
      unaudited: {value: 'filter(concat(created, promoted), # not in audited)'}
    when: len(unaudited) > 0
    do:
      sink: security
      data: {users: unaudited}
