-- wal_delta_verify and wal_delta_discard on sound tables, and what they refuse.
CREATE TABLE repair_t (id int PRIMARY KEY, body text) USING wal_delta WITH (autovacuum_enabled = off);
ALTER TABLE repair_t ALTER body SET STORAGE external;
INSERT INTO repair_t SELECT id, repeat('x', CASE id WHEN 1 THEN 5000 ELSE 10 END) FROM generate_series(1, 400) id;

-- No fault in changes that are uncommitted, rolled back, or made under other columns.
BEGIN;
UPDATE repair_t SET body = body || 'y' WHERE id < 3;
SELECT count(*) FROM (SELECT FROM repair_t WHERE id < 9 FOR SHARE) locked;
SAVEPOINT s;
ALTER TABLE repair_t ADD extra bigint;
UPDATE repair_t SET extra = 1 WHERE id < 5;
SELECT * FROM wal_delta_verify('repair_t');
ROLLBACK TO s;
SELECT * FROM wal_delta_verify('repair_t');
ROLLBACK;
SELECT * FROM wal_delta_verify('repair_t');

-- It says what it dropped, and a rollback does not bring that back.
BEGIN;
SELECT regexp_replace(wal_delta_discard('repair_t', 0, 20), 'xmin \d+', 'xmin N');
ROLLBACK;
SELECT wal_delta_discard('repair_t', 0, 20);
SELECT count(*) AS on_page FROM repair_t WHERE ctid > '(1,0)' AND ctid < '(2,0)' \gset
SELECT replace(wal_delta_discard('repair_t', 1), :'on_page', 'all its');
SELECT count(*) + :on_page AS with_the_page FROM repair_t;
SELECT * FROM wal_delta_verify('repair_t');

-- Vacuum removes the index entries, and then the keys and the page can be used again.
VACUUM repair_t;
INSERT INTO repair_t SELECT id, '' FROM generate_series(1, 400) id ON CONFLICT DO NOTHING;
SELECT count(*), count(DISTINCT id), bool_or(ctid = '(1,1)') AS page_reused FROM repair_t;

CREATE TABLE repair_heap (id int) USING heap;
CREATE VIEW repair_view AS TABLE repair_t;
SELECT wal_delta_verify('repair_heap');
SELECT wal_delta_verify('repair_t_pkey');
SELECT wal_delta_verify('repair_view');
SELECT wal_delta_verify(NULL);
SELECT wal_delta_discard('repair_heap', 0);
SELECT wal_delta_discard('repair_t_pkey', 0);
SELECT wal_delta_discard('repair_view', 0);
SELECT wal_delta_discard(NULL, 0);
SELECT wal_delta_discard('repair_t', NULL);
\set VERBOSITY terse
SELECT wal_delta_discard('repair_t', -1);
SELECT wal_delta_discard('repair_t', 4294967296);
SELECT wal_delta_discard('repair_t', 0, 0);
SELECT wal_delta_discard('repair_t', 0, 65537);
SELECT wal_delta_discard('repair_t', 0) FROM repair_t;
BEGIN READ ONLY;
SELECT wal_delta_discard('repair_t', 0);
ROLLBACK;

-- Verifying can be granted. Discarding cannot.
CREATE ROLE regress_repairer;
SET ROLE regress_repairer;
SELECT wal_delta_verify('repair_t');
SELECT wal_delta_discard('repair_t', 0);
RESET ROLE;
GRANT EXECUTE ON FUNCTION wal_delta_verify, wal_delta_discard TO regress_repairer;
SET ROLE regress_repairer;
SELECT wal_delta_verify('repair_t');
SELECT wal_delta_discard('repair_t', 0);
RESET ROLE;
SELECT count(*) FROM repair_t;

DROP OWNED BY regress_repairer;
DROP ROLE regress_repairer;
DROP VIEW repair_view;
DROP TABLE repair_t, repair_heap;
