create table products (
  id bigint primary key,
  name text not null
);

create table tags (
  product_id bigint references products,
  tag text,
  primary key (product_id, tag)
);
