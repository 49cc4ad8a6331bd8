create schema "Other";
create type status as enum ('new', 'paid', 'it''s; \odd');
create type pair as (a int, b text);
create type span as range (subtype = float8);
create domain amount as numeric(12, 2) not null default 0 check (value >= 0);
create domain stage as status;
create domain "Other".date as int;

create table orders (
  id bigserial primary key,
  status status not null default 'new', stages stage[], history status[] default '{}',
  total amount, rate real default -1.5, ratio double precision, loose numeric, hundreds numeric(5, -2),
  "Order Date" date, key text, index int, exclude boolean default true, "a ""b"" c" varchar(10) collate "C" default 'not null, unique',
  code char(3), flags bit(3), more bit varying(9), price money, took interval day to second(2), token uuid,
  at timestamptz not null default now(), local timestamp(3), opens time, closes time(0) with time zone,
  doc jsonb default '{"a": [1]}', raw json, blob bytea, grid int[][], spot point, area polygon, words tsvector, address inet,
  pair pair, span span, days daterange, day "Other".date, number int generated always as identity,
  doubled numeric generated always as (loose * 2) stored,
  check (loose is not null or key <> ';')
);
create table "Other"."Mixed Case" (b int not null, a int not null, c int, unique (c), constraint z unique (a, b));
create table indexed (a int not null, b text not null, c int not null, d int not null);
create unique index on indexed (lower(b));
create unique index on indexed (a) where c > 0;
create unique index by_two on indexed (c, d);
create unique index by_one on indexed (d desc) include (a);
create unlogged table bag (n int, period text);
create table nothing ();
create table pairs of pair (primary key (a));

create table events (id int, at date, primary key (id, at)) partition by range (at);
create table events_2026 partition of events for values from ('2026-01-01') to ('2027-01-01');
create table animals (id int primary key, name text not null);
create table dogs (breed text, name text) inherits (animals);
create table twins (like animals including all);
alter table animals add column born date;
alter table bag alter n set not null, alter n type bigint, add gone int;
alter table bag drop gone;
alter table bag rename period to era;
alter type status add value 'late';

create function audit() returns trigger language plpgsql as $body$
begin
  create table trap (id int); -- it's $$ not run
  return new;
end $body$;
create function one() returns int language sql begin atomic select 1; select 2; end;
create trigger audit after delete on orders for each row execute function audit();
create view recent as select id from orders;
create materialized view totals as select id from orders;
create unique index on totals (id);
comment on table orders is E'create table trap (id int);\n/* and a comment that stays open';
insert into bag values (1, E'it''s\n\\.\ncreate table trap (id int);');
