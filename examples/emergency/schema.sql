create table locations (
  user_id bigint primary key,
  at point not null
);

create table reports (
  id bigint primary key,
  kind text not null,
  at point not null,
  radius integer not null
);

create table shelters (
  id bigint primary key,
  name text not null,
  at point not null
);

create table watchers (
  user_id bigint primary key
);
