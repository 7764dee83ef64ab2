-- Changing rows within one transaction, and the commands that build on it.
SET default_table_access_method = wal_delta;
CREATE TABLE stock (id int PRIMARY KEY, label text, count int DEFAULT 0);
INSERT INTO stock VALUES (1, 'bolt', 10), (2, 'nut', 20), (3, NULL, NULL);
COPY stock FROM stdin;
4	washer	40
5	\N	50
\.
UPDATE stock SET label = 'rivet', count = 30 WHERE id = 3 RETURNING *;
UPDATE stock SET label = NULL WHERE id = 2 RETURNING *;
DELETE FROM stock WHERE id = 5 RETURNING *;

-- Savepoints, and a cursor that must go on seeing the versions of its own command.
BEGIN;
INSERT INTO stock VALUES (6, 'pin', 60);
DECLARE before CURSOR FOR SELECT * FROM stock WHERE id IN (1, 6) ORDER BY id;
SAVEPOINT a;
UPDATE stock SET count = count + 1 WHERE id IN (1, 6);
SAVEPOINT b;
DELETE FROM stock WHERE id IN (1, 6);
SELECT count(*) FROM stock WHERE id IN (1, 6);
ROLLBACK TO b;
SELECT * FROM stock WHERE id IN (1, 6) ORDER BY id;
FETCH ALL FROM before;
ROLLBACK TO a;
UPDATE stock SET count = count + 2 WHERE id = 6;
COMMIT;
SELECT * FROM stock ORDER BY id;

-- A row that a join reaches twice changes once.
UPDATE stock SET count = count + 1 FROM (VALUES (1), (1)) twice(id) WHERE stock.id = twice.id RETURNING count;

-- Applications tell an insertion from an update by xmax.
INSERT INTO stock VALUES (1, 'bolt', 5), (7, 'clip', 5)
ON CONFLICT (id) DO UPDATE SET count = stock.count + excluded.count RETURNING *, xmax = 0 AS inserted;
INSERT INTO stock VALUES (8), (8) ON CONFLICT (id) DO UPDATE SET count = 1;
INSERT INTO stock VALUES (8), (8) ON CONFLICT DO NOTHING RETURNING id;
MERGE INTO stock USING (VALUES (7, 0), (8, 3), (9, 9)) new(id, count) ON stock.id = new.id
WHEN MATCHED AND new.count = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET count = new.count
WHEN NOT MATCHED THEN INSERT VALUES (new.id, 'new', new.count);
SELECT * FROM stock WHERE id > 6 ORDER BY id;

BEGIN;
DECLARE walk CURSOR FOR SELECT id FROM stock WHERE id = 4;
FETCH walk;
UPDATE stock SET count = count + 1 WHERE CURRENT OF walk RETURNING count;
UPDATE stock SET count = count + 1 WHERE CURRENT OF walk RETURNING count;
DELETE FROM stock WHERE CURRENT OF walk RETURNING *;
COMMIT;

-- Triggers see old and new rows.
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% became %', (SELECT sum(count) FROM was), (SELECT sum(count) FROM now);
    RETURN NULL;
END $$;
CREATE TRIGGER report AFTER UPDATE ON stock REFERENCING OLD TABLE was NEW TABLE now EXECUTE FUNCTION report();
UPDATE stock SET count = count * 2 WHERE id <= 3;
DROP FUNCTION report CASCADE;

-- Constraints.
CREATE TABLE bin (item int REFERENCES stock ON UPDATE CASCADE, place int UNIQUE DEFERRABLE, span int4range,
    EXCLUDE USING gist (span WITH &&));
INSERT INTO bin VALUES (1, 1, '[1,5)'), (2, 2, '[5,9)');
INSERT INTO bin VALUES (99, 3, NULL);
INSERT INTO bin VALUES (1, 3, '[4,5)');
UPDATE bin SET place = 3 - place;
UPDATE bin SET place = 1;
UPDATE stock SET id = 100 WHERE id = 1;
DELETE FROM stock WHERE id = 2;
SELECT * FROM bin ORDER BY place;

-- A column added with a default is absent from old rows, and still counts as unchanged.
ALTER TABLE stock ADD COLUMN grade int DEFAULT 3, ADD COLUMN spare int;
CREATE INDEX ON stock (grade, spare);
BEGIN;
SELECT pg_stat_get_xact_tuples_hot_updated('stock'::regclass) AS before \gset
UPDATE stock SET count = 0 WHERE id = 3;
UPDATE stock SET grade = 4 WHERE id = 6;
SELECT pg_stat_get_xact_tuples_hot_updated('stock'::regclass) - :before AS heap_only;
COMMIT;

-- Prepared transactions.
BEGIN;
UPDATE stock SET count = -1 WHERE id = 3;
PREPARE TRANSACTION 'rows';
SELECT count FROM stock WHERE id = 3;
SELECT id FROM stock WHERE id = 3 FOR SHARE NOWAIT;
COMMIT PREPARED 'rows';
SELECT count FROM stock WHERE id = 3 FOR SHARE NOWAIT;
DROP TABLE bin, stock;
