create table payments (
  id bigint primary key,
  account bigint not null,
  merchant text not null,
  amount numeric(12, 2) not null
);
