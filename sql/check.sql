-- wal_delta_check, and wal_delta_verify on partitioned tables, where all is sound.
CREATE ACCESS METHOD check_second TYPE TABLE HANDLER wal_delta_handler;
CREATE TABLE check_p (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
SELECT * FROM wal_delta_check('check_p');
CREATE TABLE check_heap PARTITION OF check_p FOR VALUES FROM (0) TO (10) USING heap;
SELECT * FROM wal_delta_check('check_p');
SELECT * FROM wal_delta_verify('check_p');
CREATE TABLE check_sub PARTITION OF check_p DEFAULT PARTITION BY RANGE (id);
CREATE TABLE "check a'b" PARTITION OF check_sub DEFAULT USING check_second;
INSERT INTO check_p SELECT g, g % 2 FROM generate_series(1, 20) g;

CREATE INDEX check_expression ON "check a'b" (abs(id));
CREATE INDEX check_hash ON "check a'b" USING hash (n);
\set VERBOSITY sqlstate
CREATE UNIQUE INDEX CONCURRENTLY check_invalid ON "check a'b" (n);
\set VERBOSITY default
BEGIN;
SELECT * FROM wal_delta_check('check_p');
SELECT * FROM wal_delta_verify('check_p');
SELECT count(*) AS locks_kept FROM pg_locks WHERE pid = pg_backend_pid() AND relation::regclass::text LIKE '%check%';
COMMIT;

-- The method is known by its handler, whatever its name.
SELECT name, status FROM wal_delta_check() WHERE name::text LIKE '%check a%';
SELECT wal_delta_page('"check a''b"', 0) -> 'damage' AS damage;
CREATE ROLE regress_checker;
ALTER ROLE regress_checker SET default_table_access_method = check_second;
SELECT name, status, detail FROM wal_delta_status()
WHERE name IN ('partitions', 'needed_by_tables', 'needed_by_settings');

SELECT wal_delta_check('check_heap');
SELECT wal_delta_check('check_hash');
SELECT wal_delta_check(1::regclass);
SET ROLE regress_checker;
SELECT wal_delta_check();
RESET ROLE;

DROP ROLE regress_checker;
DROP TABLE check_p;
DROP ACCESS METHOD check_second;
