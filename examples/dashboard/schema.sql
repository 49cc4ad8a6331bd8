create table orders (
  id bigint primary key,
  status text not null,
  total numeric(12, 2) not null
);

create table order_totals (
  status text primary key,
  orders bigint not null,
  revenue numeric(18, 2) not null
);
