version: 1
source:
  url: postgres://postgres:${DB_PASSWORD}@postgres:5432/shop
data_dir: /var/lib/ecad
listen: 0.0.0.0:8417
token: ${ECAD_TOKEN}
sinks:
  actions: {kafka: {brokers: ["kafka:9092"], topic: shop.actions, create_topics: true}}
rules:
  - name: order-paid
    on: {table: orders}
    when: new.status == "paid" && old.status != "paid"
    do: {sink: actions}
