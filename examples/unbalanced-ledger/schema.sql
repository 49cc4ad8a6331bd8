create table entries (
  id bigint primary key,
  account text not null,
  amount numeric(18, 2) not null
);
