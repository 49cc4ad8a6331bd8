create table customers (
  id bigint primary key,
  email text,
  credit_limit numeric(10, 2) not null,
  password text
);
-- The application inserts a row in each transaction, and may delete it again before the commit.
create table audit_context (
  actor text not null,
  reason text
);
