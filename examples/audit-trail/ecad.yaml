# Record each change to a customer, with who made it and why. The trail shows that an address or a password changed, but not to what.
version: 1
source:
  url: ${DATABASE_URL}
  meta_table: audit_context # on Postgres, pg_logical_emit_message(true, 'ecad', '{"actor": …}') needs no table

tables:
  customers: {redact: [password]}

sinks:
  trail: {file: {path: audit.jsonl}}

rules:
  - name: customer-changed
    on: {table: customers}
    do:
      sink: trail
      data:
        who: txn.meta.actor ?? "unknown"
        why: txn.meta.reason
        op: op
        changed: changed
        before: omit(old, ["email"])
        after: omit(new, ["email"])
