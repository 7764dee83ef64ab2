-- The rows in the stored files. The test runs this on heap, to learn what they must be.
CREATE UNIQUE INDEX ON sample (id);
INSERT INTO sample SELECT id, 0, rpad(md5(id::text), 60 + id % 50) FROM generate_series(1, 150) id;
UPDATE sample SET document = (SELECT string_agg(md5(id || '.' || n), '') FROM generate_series(1, 130) n)
WHERE id <= 3;
UPDATE sample SET document = overlay(document PLACING 'a stored patch' FROM 1000) WHERE id = 1;
DELETE FROM sample WHERE id % 17 = 0;
VACUUM (FREEZE, TRUNCATE off) sample;
