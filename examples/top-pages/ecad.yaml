# Every minute, the ten most visited pages of the last five.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  stats: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: pages.top}}

rules:
  - name: top-pages
    on: {table: clicks, op: insert}
    when: new.status == 200
    window:
      size: 5m
      advance: 1m
      group_by: {url: new.url}
      aggregate: {hits: count(), visitors: distinct(new.ip)}
      top: {n: 10, by: hits}
    do: {sink: stats}
