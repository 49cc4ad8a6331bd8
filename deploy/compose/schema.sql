create table orders (id bigint primary key, status text not null, total numeric(12, 2) not null);
insert into orders values (1, 'new', 42.50);
