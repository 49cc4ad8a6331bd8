create table page_views (
  id bigint primary key,
  visitor bigint not null,
  url text not null,
  seen_at timestamptz not null
);
