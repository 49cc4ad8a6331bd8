-- A reading arrives in kelvin, and the same transaction converts it. No rule sees 300. (0 actions)
begin;
update thermometers set temp = 300 where id = 7;
update thermometers set temp = temp - 273.15 where id = 7;
commit;

-- A transaction that is rolled back never happened. (0 actions)
begin;
update thermometers set temp = 500 where id = 7;
rollback;

-- This one ends above 100, so too-hot fires once, to the webhook and to Kafka. (2 actions)
begin;
update thermometers set temp = 400 where id = 7;
update thermometers set temp = temp - 273.15 where id = 7;
commit;

-- An order becomes paid. The action carries the change, without the redacted card number. (1 action)
update orders set status = 'paid' where id = 1;

-- It was paid already, so editing it fires nothing. (0 actions)
update orders set total = 40 where id = 1;
