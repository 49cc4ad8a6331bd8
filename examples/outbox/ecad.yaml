# Relay an outbox table to Kafka. The application can delete each row in the transaction that inserts it.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  bus: {kafka: {brokers: "${KAFKA:-localhost:9092}", raw: true}}  # the record's value is the payload alone

rules:
  - name: outbox
    on: {table: outbox, op: insert, net: false}  # each write, even if the transaction undoes it
    do:
      sink: bus
      topic: '"events." + new.aggregate'
      key: new.aggregate_id
      data: new.payload
