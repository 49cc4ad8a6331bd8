create table orders (
  id bigint primary key,
  customer_id bigint not null,
  status text not null default 'new',
  total numeric(12, 2) not null
);
