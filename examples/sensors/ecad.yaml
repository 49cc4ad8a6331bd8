# Join a Kafka topic of readings with the table of sensors, which says where each one is and how warm it may get.
version: 1
source:
  url: ${DATABASE_URL}

feeds:
  - {event: reading, kafka: {brokers: "${KAFKA:-localhost:9092}", topic: readings}}

sinks:
  pager: {webhook: {url: "${PAGER_URL}"}}
  climate: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: climate}}

rules:
  - name: too-warm
    on: {event: reading}
    by: event.sensor
    with:
      sensor: {row: sensors, where: it.id == event.sensor}
    when: sensor != null && event.celsius > sensor.max_celsius
    for: ${TOO_WARM_FOR:-2s} # short, for the demo; an open door takes minutes
    do: {sink: pager, data: {room: sensor.room, state: '"too warm"', celsius: event.celsius}}
    resolve: {sink: pager, data: {room: sensor.room, state: '"back to normal"', celsius: event.celsius}}

  - name: hourly
    on: {event: reading}
    with:
      sensor: {row: sensors, where: it.id == event.sensor}
    when: sensor != null
    window:
      time: event.at
      size: 1h
      lateness: 1m # partitions are not in step
      group_by: {room: sensor.room}
      aggregate: {readings: count(), warmest: max(event.celsius)}
    do: {sink: climate, data: {room: room, from: window.start, readings: readings, warmest: warmest}}
