create table thermometers (id int primary key, room varchar(20), temp numeric(6, 2));
create table orders (id int primary key, status varchar(10), total numeric(10, 2), card_number varchar(19));
insert into thermometers values (7, 'kitchen', 20);
insert into orders values (1, 'new', 42.50, '4111 1111 1111 1111');
