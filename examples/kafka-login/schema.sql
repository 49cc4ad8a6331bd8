create table refunds (
  id bigint primary key,
  order_id bigint not null,
  amount numeric(12, 2) not null
);
