create table devices (
  id bigint primary key,
  online boolean not null
);
