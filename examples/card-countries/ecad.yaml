# Flag a card that is used in three countries within ten minutes.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  fraud: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: fraud.alerts}}

rules:
  - name: card-countries
    on: {table: charges, op: insert}
    window:
      size: 10m
      advance: each  # after every transaction, for the cards that it touched
      group_by: {card: new.card}
      aggregate: {countries: distinct(new.country), spent: sum(new.amount)}
      having: countries >= 3
    throttle: 1h  # for each card
    do:
      sink: fraud
      data: {card: card, countries: countries, spent: spent}
