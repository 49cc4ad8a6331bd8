create table orders (
  id bigint primary key,
  customer text not null,
  total numeric(12, 2) not null,
  placed_at timestamptz not null default now()
);
