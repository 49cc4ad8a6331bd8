create table rentals (
  id bigint primary key,
  customer_id bigint not null,
  fee numeric(8, 2) not null,
  due_at timestamptz not null,
  returned_at timestamptz
);
create table contacts (
  id bigint primary key,
  customer_id bigint not null,
  email text
);
