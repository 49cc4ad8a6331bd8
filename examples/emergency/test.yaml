tables:
  locations: user_id bigint primary key, at point
  reports: id bigint primary key, kind text, at point, radius integer
  shelters: id bigint primary key, name text, at point
  watchers: user_id bigint primary key
rows:
  watchers: [{user_id: 1}, {user_id: 2}]
  locations: [{user_id: 1, at: [10.750, 59.910]}, {user_id: 2, at: [10.750, 59.990]}]
  shelters:
    - {id: 1, name: School, at: [10.750, 59.925]}
    - {id: 2, name: Library, at: [10.750, 59.905]}
    - {id: 3, name: Stadium, at: [10.750, 59.935]}

steps:
  # A new report finds the users near it.
  - insert: {reports: {id: 9, kind: flood, at: [10.750, 59.915], radius: 2000}}
    expect:
      rule: danger-near-me
      data: {change: added, result: {report: 9, danger: flood, shelters: [Library, School]}, subscriptions: ["1"]}
  # A moving user finds the reports.
  - update: {locations: {user_id: 2, at: [10.750, 59.932]}}
    expect:
      rule: danger-near-me
      data: {change: added, result: {report: 9, danger: flood, shelters: [Stadium, School]}, subscriptions: ["2"]}
  # A few steps change nothing, so they send nothing.
  - update: {locations: {user_id: 1, at: [10.751, 59.910]}}
  - delete: {shelters: {id: 2}}
    expect:
      rule: danger-near-me
      data: {change: updated, result: {report: 9, danger: flood, shelters: [School, Stadium]}, subscriptions: ["1"]}
