start: 2026-03-01T10:00:00Z
tables:
  page_views: id bigint primary key, visitor bigint, url text, seen_at timestamptz

steps:
  - insert:
      page_views:
        - {id: 1, visitor: 7, url: /, seen_at: "2026-03-01T10:00:00Z"}
        - {id: 2, visitor: 8, url: /jobs, seen_at: "2026-03-01T10:00:00Z"}
  - wait: 40m
  - insert: {page_views: {id: 3, visitor: 7, url: /cart, seen_at: "2026-03-01T10:40:00Z"}}
  # A late view joins the two visits of 7 into one.
  - insert: {page_views: {id: 4, visitor: 7, url: /, seen_at: "2026-03-01T10:20:00Z"}}
  - wait: 20m
  - insert: {page_views: {id: 5, visitor: 7, url: /paid, seen_at: "2026-03-01T11:00:00Z"}}
    expect:
      - rule: visits
        data: {visitor: 8, views: 1, pages: 1, landed_on: /jobs, left_from: /jobs, window_start: "2026-03-01T10:00:00Z", window_end: "2026-03-01T10:30:00Z"}
  - wait: 1h
    expect:
      - rule: visits
        data: {visitor: 7, views: 4, pages: 3, landed_on: /, left_from: /paid, window_start: "2026-03-01T10:00:00Z", window_end: "2026-03-01T11:30:00Z"}
