create table payments (
  id bigint primary key,
  shop text not null,
  amount numeric(12, 2) not null,
  paid_at timestamptz not null
);
