-- The changes in the stored records. The test runs this on heap too.
UPDATE sample SET counter = 1 WHERE id % 10 = 5;
INSERT INTO sample VALUES (151, 0, 'one row') ON CONFLICT DO NOTHING;
SET sample.rival = 'waiting';
INSERT INTO sample VALUES (171, 0, 'abandoned') ON CONFLICT DO NOTHING;
COPY sample (id, counter, note) FROM STDIN;
152	0	several rows
153	0	in one record
154	0	\N
\.
-- Whole rows and then deltas, on the same page and to other pages.
UPDATE sample SET counter = counter + 1 WHERE id % 5 = 0;
UPDATE sample SET counter = counter + 1, note = note || 'longer' WHERE id % 5 = 0;
UPDATE sample SET note = NULL WHERE id = 10;
SELECT id FROM sample WHERE id = 20 FOR UPDATE;
DELETE FROM sample WHERE id % 7 = 0;

UPDATE sample SET document = overlay(document PLACING 'a second edit' FROM 2000) WHERE id <= 2;
UPDATE sample SET document = document || 'a third' WHERE id <= 2;
UPDATE sample SET document = reverse(document) WHERE id = 3;

BEGIN;
UPDATE sample SET counter = 100 WHERE id = 30;
SAVEPOINT undone;
DELETE FROM sample WHERE id < 10;
ROLLBACK TO undone;
COMMIT;
BEGIN;
INSERT INTO sample VALUES (155, 0, 'rolled back');
ROLLBACK;

-- Holes that are too small for the rows between them, which VACUUM joins with a page image.
INSERT INTO sample SELECT id, 0, rpad('', 600 - id % 2 * 150) FROM generate_series(200, 231) id;
DELETE FROM sample WHERE id > 200 AND id % 2 = 1;
VACUUM (FREEZE, TRUNCATE off) sample;

UPDATE sample SET note = rpad(note, 1200, '.') WHERE id IN (11, 12, 81);
INSERT INTO sample SELECT id, 0, 'into a hole' FROM generate_series(156, 170) id;

-- Updates among rows of slightly different sizes, so that pruning moves a new version back into a hole.
INSERT INTO sample SELECT id, 0, rpad('', 500 + id % 2 * 24) FROM generate_series(300, 345) id;
UPDATE sample SET counter = 1 WHERE id = 324;
UPDATE sample SET counter = 1 WHERE id = 325;
UPDATE sample SET counter = 1 WHERE id = 326;
VACUUM (TRUNCATE off) sample;
