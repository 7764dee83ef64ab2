-- Every way to build an index, on a table with heap-only chains and dead rows, against a heap twin.
SET client_min_messages = warning;
CREATE SCHEMA index_builds;
SET search_path = index_builds, public;
CREATE EXTENSION IF NOT EXISTS amcheck;

CREATE TABLE w (id int, n int, tags int[], spot point, word text) USING wal_delta
    WITH (fillfactor = 60, autovacuum_enabled = off);
CREATE TABLE h (LIKE w) USING heap WITH (fillfactor = 60, autovacuum_enabled = off);
CREATE PROCEDURE twice(command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(command, '@', 'h');
    EXECUTE replace(command, '@', 'w');
END $$;
-- Whether the index, used through a bitmap, finds the rows that a scan of the twin finds.
CREATE FUNCTION agrees(index_name text, condition text, OUT used bool, OUT rows int, OUT same bool)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_indexscan = off AS $$
DECLARE
    query text := 'SELECT array_agg(id ORDER BY id) FROM %s WHERE ' || replace(condition, '%', '%%');
    plan json; ours int[]; theirs int[];
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) ' || format(query, 'w') INTO plan;
    EXECUTE format(query, 'w') INTO ours;
    EXECUTE format(query, 'h') INTO theirs;
    SELECT plan::text LIKE '%"' || index_name || '"%', cardinality(ours), ours = theirs INTO used, rows, same;
END $$;

CALL twice($$INSERT INTO @ SELECT g, g, ARRAY[g % 7, g % 11], point(g % 50, g / 50), 'word' || g % 100
             FROM generate_series(1, 3000) g$$);
CALL twice('UPDATE @ SET n = -n, word = upper(word) WHERE id % 3 = 0');
CALL twice('UPDATE @ SET tags = tags || 99, spot = spot + point(1, 1) WHERE id % 6 = 0');
CALL twice('DELETE FROM @ WHERE id % 10 = 0');
BEGIN;
CALL twice('UPDATE @ SET n = 0 WHERE id % 5 = 1');
CALL twice('INSERT INTO @ SELECT * FROM @ WHERE id < 100');
ROLLBACK;

-- Each method. Rolled-back and deleted rows are no duplicates, and are not counted.
BEGIN;
CALL twice('ALTER TABLE @ RESET (autovacuum_enabled)');
CALL twice('CREATE UNIQUE INDEX @_btree ON @ (id)');
SELECT count(DISTINCT reltuples) = 1 AS same_count FROM pg_class WHERE oid IN ('w'::regclass, 'h'::regclass);
CALL twice('ALTER TABLE @ SET (autovacuum_enabled = off)');
DROP INDEX h_btree;
COMMIT;
SELECT * FROM agrees('w_btree', 'id BETWEEN 100 AND 400');
CREATE INDEX w_hash ON w USING hash (word);
SELECT * FROM agrees('w_hash', $$word = 'WORD33'$$);
DROP INDEX w_hash;
CREATE INDEX w_spgist ON w USING spgist (word);
SELECT * FROM agrees('w_spgist', $$word ^@ 'WORD3'$$);
CREATE INDEX w_gin ON w USING gin (tags);
SELECT * FROM agrees('w_gin', 'tags @> ARRAY[3, 99]');
CREATE INDEX w_gist ON w USING gist (spot);
SELECT * FROM agrees('w_gist', $$spot <@ box '(5,5),(12,20)'$$);
CREATE INDEX w_brin ON w USING brin (n) WITH (pages_per_range = 2);
SELECT * FROM agrees('w_brin', 'n BETWEEN -600 AND -300');
DROP INDEX w_brin;

-- Partial and expression indexes, built plainly and concurrently.
CREATE INDEX w_partial ON w (n) WHERE n < 0;
SELECT * FROM agrees('w_partial', 'n < -2500');
CREATE INDEX CONCURRENTLY w_expression ON w ((n * 2)) WHERE id % 2 = 1;
SELECT * FROM agrees('w_expression', 'n * 2 > 5000 AND id % 2 = 1');
REINDEX TABLE CONCURRENTLY w;
SELECT * FROM agrees('w_gin', 'tags @> ARRAY[3, 99]');
SELECT relname, reltuples FROM pg_class WHERE relname IN ('w_partial', 'w_expression') ORDER BY 1;

-- In parallel.
ALTER TABLE w SET (parallel_workers = 2);
SET max_parallel_maintenance_workers = 2;
CREATE UNIQUE INDEX w_parallel ON w (n, id);
CREATE UNIQUE INDEX CONCURRENTLY w_parallel_concurrent ON w ((id + 1));
SELECT * FROM agrees('w_parallel_concurrent', 'id + 1 > 0');
SELECT relname, reltuples FROM pg_class WHERE relname LIKE 'w\_parallel%' ORDER BY 1;
ALTER TABLE w RESET (parallel_workers);

SELECT count(bt_index_parent_check(oid, heapallindexed => true))
FROM pg_class WHERE relnamespace = 'index_builds'::regnamespace AND relkind = 'i' AND relam = 403;

-- Errors keep their fields.
DO $$
DECLARE name text;
BEGIN
    CREATE UNIQUE INDEX w_duplicates ON w (word);
EXCEPTION WHEN unique_violation THEN
    GET STACKED DIAGNOSTICS name = CONSTRAINT_NAME;
    RAISE WARNING '% (%)', SQLERRM, name;
END $$;
CREATE INDEX ON w ((1 / (id - 7)));

-- An index on a column that a heap-only update has just changed is kept from older snapshots.
CREATE TABLE chain (id int, n int) USING wal_delta;
INSERT INTO chain VALUES (1, 1), (2, 2);
CREATE INDEX chain_whole ON chain (id);
BEGIN;
UPDATE chain SET n = 3 - n;
CREATE UNIQUE INDEX chain_broken ON chain (n);
COMMIT;
SELECT indexrelid::regclass, indcheckxmin FROM pg_index WHERE indrelid = 'chain'::regclass ORDER BY indexrelid;

-- A row that the transaction has deleted is no duplicate; one that it has inserted is.
BEGIN;
INSERT INTO chain VALUES (1, 5), (2, 6);
DELETE FROM chain WHERE n = 5;
CREATE UNIQUE INDEX chain_id ON chain (id);
ROLLBACK;

-- amcheck sees a row that has no entry.
UPDATE pg_index SET indisready = false WHERE indexrelid = 'chain_whole'::regclass;
\c
SET search_path = index_builds, public;
INSERT INTO chain VALUES (3, 3);
UPDATE pg_index SET indisready = true WHERE indexrelid = 'chain_whole'::regclass;
\set VERBOSITY sqlstate
SELECT bt_index_check('chain_whole', heapallindexed => true);
\set VERBOSITY default

-- BRIN summarises only the ranges that it is asked to, with rows that are not committed yet.
TRUNCATE w, h;
DROP INDEX w_btree, w_spgist, w_gin, w_gist, w_partial, w_expression, w_parallel, w_parallel_concurrent;
CREATE INDEX w_brin ON w USING brin (n) WITH (pages_per_range = 2);
BEGIN;
CALL twice('INSERT INTO @ (id, n) SELECT g, g FROM generate_series(1, 2000) g');
SELECT brin_summarize_range('w_brin', 4);
SELECT brin_summarize_new_values('w_brin') = (pg_relation_size('w') / 8192 + 1) / 2 - 2 AS all_the_rest;
COMMIT;
SELECT * FROM agrees('w_brin', 'n BETWEEN 700 AND 720');
CREATE FUNCTION pages_read(condition text) RETURNS int LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE plan json;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) SELECT * FROM w WHERE ' || condition INTO plan;
    RETURN plan -> 0 -> 'Plan' ->> 'Lossy Heap Blocks';
END $$;
SELECT pages_read('n = 700');

-- From 16 on, a change to a summarised column is heap-only, and still widens the summary.
BEGIN;
CALL twice('UPDATE @ SET n = -n WHERE id % 100 = 0');
SELECT (pg_stat_get_xact_tuples_hot_updated('w'::regclass) > 0) = (current_setting('server_version_num')::int >= 160000)
    AS heap_only_as_on_heap;
COMMIT;
SELECT * FROM agrees('w_brin', 'n < 0');

SET client_min_messages = warning;
DROP SCHEMA index_builds CASCADE;
