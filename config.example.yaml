# A complete config, which `make demo` runs. docs/config.md and docs/rules.md describe every key.
version: 1

source:
  # Or mysql://user:password@host:3306/shop; nothing else changes.
  url: ${DATABASE_URL:-postgres://ecad@localhost:5432/shop}

listen: 127.0.0.1:8417 # the console, /metrics and the HTTP API
memory: 256MiB # for the whole process; what does not fit goes to data_dir

tables:
  orders: {redact: [card_number]} # never stored, logged or sent

sinks:
  actions:
    kafka:
      brokers: ["${KAFKA:-localhost:9092}"]
      topic: shop.actions
      create_topics: true
  pager:
    webhook:
      url: ${PAGER_URL:-http://localhost:8080/hook}
      secret: ${PAGER_SECRET:-whsec_b25seS1mb3ItdGhlLWRlbW8tY2hhbmdlLW1l}

rules:
  # Rules see what a transaction did in the end, so a value that it only passed through fires nothing.
  - name: too-hot
    on: {table: thermometers, op: [insert, update], columns: [temp]}
    when: new.temp > 100
    do:
      - sink: pager
        data: {room: new.room, temp: new.temp}
      - sink: actions
        key: new.room
        data: {id: new.id, rise: new.temp - old.temp, level: '"high"'}

  # For an insert, old.status is null, so this covers orders that are paid from the start too.
  - name: order-paid
    on: {table: orders}
    when: new.status == "paid" && old.status != "paid"
    do: {sink: actions} # without data, the action carries the whole change
