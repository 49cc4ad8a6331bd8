# An hour after a rental is due, remind each of the customer's contacts. Close the case when it comes back.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  mail: {webhook: {url: "${MAIL_URL}"}}

rules:
  - name: overdue
    on: {table: rentals}
    backfill: true # also the rentals that are out already
    when: new.returned_at == null
    at: new.due_at + duration("1h")
    with: {people: {rows: contacts, where: it.customer_id == new.customer_id}}
    do:
      sink: mail
      for_each: people
      when: each.email != null
      data:
        to: each.email
        text: 'format("Rental %d (%.2f) was due on %s", new.id, new.fee, formatTime(new.due_at, "%-d %b at %H:%M", "Europe/Oslo"))'
    resolve: {sink: mail, data: {closed: row.id}}
