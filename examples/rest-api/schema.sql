create table customers (
  code text primary key,
  name text not null,
  email text,
  visits int
);
