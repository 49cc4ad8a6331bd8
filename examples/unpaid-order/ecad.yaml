# Remind a customer whose order has no payment after 30 minutes.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  reminders: {webhook: {url: "${REMINDER_URL}"}}

rules:
  - name: unpaid-order
    on:
      sequence:
        - {as: order, table: orders, op: insert, by: new.id}
        - {table: payments, op: insert, by: new.order_id, absent: true}
      within: 30m
    do:
      sink: reminders
      data: {order: order.new.id, email: order.new.email}
