# Flag a payout that follows a change of password, with no second factor between the two.
version: 1
source:
  url: ${DATABASE_URL}

tables:
  users: {redact: password_hash}  # a change to it still counts

sinks:
  fraud: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: fraud.alerts}}

rules:
  - name: account-takeover
    on:
      sequence:
        - {table: users, op: update, columns: password_hash, by: new.id}
        - {event: second-factor, by: event.user, absent: true}  # POST /v1/events/second-factor
        - {as: payout, table: payouts, op: insert, by: new.user_id}
      within: 1h
    do:
      sink: fraud
      data: {user: payout.new.user_id, payout: payout.new.id, amount: payout.new.amount}
