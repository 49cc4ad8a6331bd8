create table products (
  id bigint primary key,
  slug text not null unique,
  name text not null,
  price numeric(10, 2) not null,
  views bigint not null default 0
);
