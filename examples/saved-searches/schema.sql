create table listings (
  id bigint primary key,
  city text not null,
  rent integer not null
);
