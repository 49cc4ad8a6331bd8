create table outbox (
  id bigint primary key,
  aggregate text not null,
  aggregate_id text not null,
  payload jsonb not null
);
