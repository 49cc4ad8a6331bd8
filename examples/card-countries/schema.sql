create table charges (
  id bigint primary key,
  card text not null,
  country char(2) not null,
  amount numeric(12, 2) not null
);
