create table stock (
  sku text primary key,
  quantity integer not null,
  minimum integer not null
);
