create table orders (
  id bigint unsigned auto_increment primary key,
  status enum('new', 'paid', 'it''s; \\odd') not null default 'new', tags set('a', 'b') default 'a,b',
  total decimal(12, 2) not null default 0, whole decimal, rate float default -1.5, ratio double, small tinyint(3) zerofill, yes boolean default true,
  `Order Date` date, `key` text, `a ``b`` c` varchar(10) character set latin1 default 'not null,' comment 'primary key, it\'s not',
  code char(3), flags bit(3) default b'101', born year, at timestamp(6) not null default current_timestamp(6) on update current_timestamp(6),
  local datetime, opens time(3), doc json, raw blob, digest binary(4), spot point, area polygon, hidden int invisible,
  doubled decimal(14, 2) as (total * 2) stored, halved int as (small div 2) virtual,
  key by_status (status), fulltext key words (`key`), constraint positive check (total >= 0)
) comment 'create table trap (id int);';
create table `Mixed Case` (b int not null, a int not null, c int, unique (c), unique key z (a, b), unique key y (b));
create table prefixed (name varchar(99) not null, n int not null, unique key a (name(5)), unique key b (n));
create table items (order_id bigint unsigned, n int, primary key (order_id, n desc), foreign key (order_id) references orders (id) on delete cascade);
create table bag (n int, era text);
create table events (id int, at date, primary key (id, at)) partition by range (year(at)) (partition old values less than (2026), partition new values less than maxvalue);
create table twins like prefixed;
alter table bag modify n bigint not null, add gone int;
alter table bag drop gone, change era age text;
create view recent as select id from orders;
insert into bag values (1, 'it\'s\ncreate table trap (id int);');
