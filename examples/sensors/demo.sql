-- Two sensors are installed. (0 actions)
insert into sensors values (1, 'pharmacy', 8), (2, 'servers', 27);

-- Both report 21 degrees. That is too warm for the pharmacy's fridge, and stays so. (1 action)
-- produce to readings: {"sensor": 1, "celsius": 21, "at": "2026-01-05T09:10:00Z"}
-- produce to readings: {"sensor": 2, "celsius": 21, "at": "2026-01-05T09:10:00Z"}

-- The fridge cools down. (1 action)
-- produce to readings: {"sensor": 1, "celsius": 5.5, "at": "2026-01-05T09:40:00Z"}

-- A reading from the next hour closes this one, for each room. (2 actions)
-- produce to readings: {"sensor": 2, "celsius": 22, "at": "2026-01-05T10:05:00Z"}
