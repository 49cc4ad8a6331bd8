create table sensors (
  id integer primary key,
  room text not null,
  max_celsius numeric(4, 1) not null
);
