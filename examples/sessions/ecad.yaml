# One record for each visit: a visitor's page views, until half an hour passes without one.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  analytics: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: visits}}

rules:
  - name: visits
    on: {table: page_views}
    window:
      time: new.seen_at
      gap: 30m
      lateness: 30m # phones send their views late
      idle: 1h # on a quiet site, no later view comes to close the last visits
      group_by: {visitor: new.visitor}
      aggregate: {views: count(), pages: distinct(new.url), landed_on: first(new.url), left_from: last(new.url)}
    do: {sink: analytics}
