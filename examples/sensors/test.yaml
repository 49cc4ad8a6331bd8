schema: schema.sql
env: {TOO_WARM_FOR: 5m}
start: 2026-01-05T09:00:00Z
rows:
  sensors: {id: 1, room: pharmacy, max_celsius: 8}

steps:
  - event: {name: reading, data: {sensor: 1, celsius: 9.5, at: "2026-01-05T09:00:00Z"}}
  - wait: 5m
    expect: {rule: too-warm, data: {room: pharmacy, state: too warm, celsius: 9.5}}

  # A reading sees the table as it is by then.
  - update: {sensors: {id: 1, max_celsius: 12}}
  - event: {name: reading, data: {sensor: 1, celsius: 10, at: "2026-01-05T09:05:00Z"}}
    expect: {rule: too-warm, data: {room: pharmacy, state: back to normal, celsius: 10}}

  # An unknown sensor counts nowhere, and a record that is not JSON is a dead letter.
  - event: {name: reading, data: {sensor: 9, celsius: 40, at: "2026-01-05T09:05:00Z"}}
  - event: {name: reading, text: "21.5 C"}
    dead: {rule: "feed:reading", cause: not JSON}

  - wait: 1h
  - event: {name: reading, data: {sensor: 1, celsius: 4, at: "2026-01-05T10:05:00Z"}}
    expect: {rule: hourly, data: {room: pharmacy, from: "2026-01-05T09:00:00Z", readings: 2, warmest: 10}}
