create table users (
  id bigint primary key,
  password_hash text not null
);

create table payouts (
  id bigint primary key,
  user_id bigint not null references users,
  amount numeric(12, 2) not null
);
