create table users (
  id bigint primary key,
  role text not null,
  password_hash text
);

create table audit_log (
  id bigint primary key,
  user_id bigint not null,
  action text not null
);
