-- Fresh rows: one record takes several new versions home, and another copies rows to join holes.
INSERT INTO sample SELECT id, 0, rpad('', CASE id % 30 WHEN 0 THEN 1000 ELSE 300 END) FROM generate_series(400, 459) id;
UPDATE sample SET counter = 1 WHERE id % 9 = 0 AND id >= 400;
VACUUM (TRUNCATE off) sample;
DELETE FROM sample WHERE id > 400 AND id % 2 = 1;
VACUUM (TRUNCATE off) sample;
INSERT INTO sample SELECT id, 0, rpad('', 1500) FROM generate_series(500, 505) id;
-- The raced update needs room on its row's page.
DELETE FROM sample WHERE id BETWEEN 400 AND 420 OR id >= 500;
VACUUM (TRUNCATE off) sample;
