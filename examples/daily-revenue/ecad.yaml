# Each shop's revenue for each day in Oslo, soon after midnight there. A day has 23 or 25 hours when the clocks change.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  reports: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: revenue.daily}}

rules:
  - name: daily-revenue
    on: {table: payments}
    backfill: true # also report the days from before ecad ran
    window:
      time: new.paid_at
      size: 1d
      zone: Europe/Oslo
      lateness: 15m # a day is reported at the first payment from 00:15 on
      group_by: {shop: new.shop}
      aggregate: {revenue: sum(new.amount), payments: count()}
    do:
      sink: reports
      data: {day: 'formatTime(window.start, "%F", "Europe/Oslo")', shop: shop, revenue: revenue, payments: payments}
