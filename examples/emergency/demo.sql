-- Two users subscribe, 9 km apart, in a town with three shelters. (0 actions)
begin;
insert into shelters values (1, 'School', point(10.750, 59.925)), (2, 'Library', point(10.750, 59.905)), (3, 'Stadium', point(10.750, 59.935));
insert into locations values (1, point(10.750, 59.910)), (2, point(10.750, 59.990));
insert into watchers values (1), (2);
commit;

-- A flood is reported. It reaches user 1, who is told of the two nearest shelters. (1 action)
insert into reports values (9, 'flood', point(10.750, 59.915), 2000);

-- User 2 drives into it. (1 action)
update locations set at = point(10.750, 59.932) where user_id = 2;

-- User 1 walks a few steps, which changes nothing for them. (0 actions)
update locations set at = point(10.751, 59.910) where user_id = 1;

-- The library closes, so user 1 is sent elsewhere. (1 action)
delete from shelters where id = 2;
