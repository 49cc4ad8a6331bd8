create table clicks (
  id bigint primary key,
  url text not null,
  ip inet not null,
  status integer not null default 200
);
