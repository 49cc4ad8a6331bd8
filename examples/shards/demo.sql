-- Two members share four shards. Six devices go offline, and two of them come back in time. (0 actions)
insert into devices values (1, false), (2, false), (3, false), (4, false), (5, false), (6, false);
update devices set online = true where id > 4;

-- One member is killed, and its disk is wiped. The other takes its shards, and all four timers fire. (4 actions)
\kill
