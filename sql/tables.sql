-- The kinds of table, and how their pages fill.
SET default_table_access_method = wal_delta;

CREATE TABLE reading (day int, value int, doubled int GENERATED ALWAYS AS (value * 2) STORED) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF reading FOR VALUES FROM (0) TO (10) USING wal_delta;
CREATE TABLE late PARTITION OF reading FOR VALUES FROM (10) TO (20) USING heap;
INSERT INTO reading VALUES (1, 1), (11, 2);
UPDATE reading SET day = (day + 10) % 20, value = value + 10;
SELECT tableoid::regclass, * FROM reading ORDER BY day;

CREATE TABLE parent (n int);
CREATE TABLE child () INHERITS (parent);
CREATE TEMPORARY TABLE passing (n int) ON COMMIT DELETE ROWS;
CREATE UNLOGGED TABLE unlogged (n int);
BEGIN;
INSERT INTO child VALUES (1);
INSERT INTO passing VALUES (2);
INSERT INTO unlogged VALUES (3);
UPDATE parent SET n = n * 10;
UPDATE passing SET n = n * 10;
UPDATE unlogged SET n = n * 10;
CREATE MATERIALIZED VIEW total AS SELECT 1 AS id, sum(n) FROM (TABLE parent UNION TABLE unlogged) both_tables;
SELECT * FROM parent UNION TABLE passing UNION TABLE unlogged ORDER BY 1;
COMMIT;
SELECT count(*) FROM passing;
CREATE UNIQUE INDEX ON total (id);
TRUNCATE unlogged;
TABLE total;
REFRESH MATERIALIZED VIEW CONCURRENTLY total;
TABLE total;
INSERT INTO parent VALUES (5);
REFRESH MATERIALIZED VIEW total;
TABLE total;
SELECT relname, amname FROM pg_class JOIN pg_am ON pg_am.oid = relam
WHERE relname IN ('early', 'child', 'passing', 'unlogged', 'total') ORDER BY 1;

-- Rows of 1,000 bytes. Without a fillfactor a page keeps room for one more.
CREATE TABLE by_default (id int PRIMARY KEY, filler char(968));
CREATE TABLE other_option (LIKE by_default) WITH (autovacuum_enabled = off);
CREATE TABLE filled (LIKE by_default) WITH (fillfactor = 100);
CREATE TABLE half (LIKE by_default) WITH (fillfactor = 50);
INSERT INTO by_default SELECT i, '' FROM generate_series(1, 20) i;
INSERT INTO other_option TABLE by_default;
INSERT INTO filled TABLE by_default;
INSERT INTO half TABLE by_default;
SELECT (SELECT count(*) FROM by_default WHERE ctid < '(1,0)') AS by_default,
       (SELECT count(*) FROM other_option WHERE ctid < '(1,0)') AS other_option,
       (SELECT count(*) FROM filled WHERE ctid < '(1,0)') AS filled,
       (SELECT count(*) FROM half WHERE ctid < '(1,0)') AS half;
UPDATE by_default SET filler = 'x' WHERE id = 1 RETURNING ctid;
UPDATE filled SET filler = 'x' WHERE id = 1 RETURNING ctid;

-- Rows of 500 bytes leave no room for all their redirects. One row moves out, and the others then stay.
-- The table is temporary so that no other session's snapshot can put off pruning.
CREATE TEMP TABLE snug (id int PRIMARY KEY, filler char(468));
INSERT INTO snug SELECT i, '' FROM generate_series(1, 20) i;
SELECT count(*) FROM snug WHERE ctid < '(1,0)';
DO $$ BEGIN
    FOR i IN 1..15 LOOP
        UPDATE snug SET filler = 'x' WHERE id = i;
        COMMIT;
    END LOOP;
END $$;
SELECT count(*) FROM snug WHERE ctid < '(1,0)';

-- The largest row is heap's. Its last 8 bytes cost the page its special area.
CREATE TABLE wide (filler text);
ALTER TABLE wide ALTER filler SET STORAGE plain;
INSERT INTO wide VALUES (repeat('x', 8124));
UPDATE wide SET filler = repeat('y', 8124);
UPDATE wide SET filler = filler || 'y';
INSERT INTO wide VALUES (repeat('x', 8132));
INSERT INTO wide VALUES (repeat('x', 8133));
SELECT filler IN (repeat('y', 8125), repeat('x', 8132)) AS whole FROM wide;

-- COPY FREEZE leaves pages all-visible.
BEGIN;
CREATE TABLE frozen (n int);
COPY frozen FROM stdin WITH (FREEZE);
1
2
\.
COMMIT;
ANALYZE frozen;
SELECT relpages, reltuples, relallvisible FROM pg_class WHERE relname = 'frozen';
DELETE FROM frozen WHERE n = 1;
ANALYZE frozen;
SELECT relpages, reltuples, relallvisible FROM pg_class WHERE relname = 'frozen';

DROP MATERIALIZED VIEW total;
DROP TABLE reading, child, parent, unlogged, by_default, other_option, filled, half, wide, frozen;
