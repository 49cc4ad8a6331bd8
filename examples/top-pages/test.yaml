start: 2026-03-01T12:00:00Z
tables:
  clicks: id bigint primary key, url text, ip inet, status integer default 200

steps:
  - insert:
      clicks:
        - {id: 1, url: /about, ip: 192.0.2.1}
        - {id: 2, url: /tea, ip: 192.0.2.1}
        - {id: 3, url: /tea, ip: 192.0.2.1}
        - {id: 4, url: /gone, ip: 192.0.2.2, status: 404}
  - wait: 1m
    expect:
      - rule: top-pages
        data: {url: /tea, hits: 2, visitors: 1, window_start: "2026-03-01T11:56:00Z", window_end: "2026-03-01T12:01:00Z"}
      - {rule: top-pages, data: {url: /about, hits: 1, ...: <any>}}
  - insert: {clicks: [{id: 5, url: /about, ip: 192.0.2.2}, {id: 6, url: /about, ip: 192.0.2.3}]}
  - wait: 1m
    expect:
      - {rule: top-pages, data: {url: /about, hits: 3, visitors: 3, ...: <any>}}
      - {rule: top-pages, data: {url: /tea, hits: 2, ...: <any>}}
