create table customers (
  id bigint primary key,
  address text not null
);

create table orders (
  id bigint primary key,
  customer_id bigint not null references customers,
  status text not null
);

create table items (
  order_id bigint references orders,
  sku text,
  quantity integer not null,
  price numeric(10, 2) not null,
  primary key (order_id, sku)
);
