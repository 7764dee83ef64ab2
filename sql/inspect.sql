-- The functions that report on WAL, pages and the server.
CREATE SCHEMA inspect;
SET search_path = inspect, public;
CREATE TABLE t (id int PRIMARY KEY, n int, note text) USING wal_delta WITH (autovacuum_enabled = off);
CREATE TABLE "odd ""name"", $1 '; --" (id int) USING heap;

-- Records, counters and usage tell the same story.
INSERT INTO t VALUES (1, 0, md5('1') || md5('one'));
CHECKPOINT;
SELECT wal_delta_reset_stats(), pg_current_wal_insert_lsn() AS start \gset
INSERT INTO t VALUES (2, 0, md5('2') || md5('two'));
UPDATE t SET n = 1;
SELECT FROM t WHERE id = 1 FOR UPDATE;
DELETE FROM t WHERE id = 2;
INSERT INTO "odd ""name"", $1 '; --" VALUES (1);
CREATE VIEW records AS SELECT r FROM wal_delta_records(:'start') r
    WHERE (r #>> '{blocks,0,filenode}')::oid = pg_relation_filenode('t');
SELECT r - '{lsn,end_lsn,xid,xmax,blocks}'::text[] AS record FROM records;
SELECT category, name FROM wal_delta_stats
    WHERE count > 0 AND name NOT IN ('cleanup', 'image', 'compacted', 'folded', 'skeletons') AND stats_reset <= now();
SELECT count = 2 AS twice, bytes >= (SELECT sum((r->'bytes')::int) FROM records WHERE r->>'kind' = 'delta') AS sized
    FROM wal_delta_stats WHERE name = 'delta';
SELECT relation, access_method, estimated_bytes IS NOT NULL AS estimated,
       total_bytes = row_bytes + image_bytes + toast_bytes + index_bytes AS adds_up,
       row_bytes + image_bytes >= (SELECT sum((r->'bytes')::int) FROM records) AS has_the_records
    FROM wal_delta_usage(:'start') JOIN pg_class c ON c.oid = relation
    WHERE relnamespace = 'inspect'::regnamespace ORDER BY 2;
SELECT DISTINCT estimated_bytes, note FROM wal_delta_usage(:'start') WHERE relation = 'pg_class'::regclass;

-- A transaction sees its own records, and a range holds the records that start in it.
BEGIN;
SELECT pg_current_wal_insert_lsn() AS start \gset
INSERT INTO t VALUES (3);
SELECT pg_current_wal_insert_lsn() AS middle \gset
DELETE FROM t WHERE id = 3;
CREATE FUNCTION own_kinds(pg_lsn, pg_lsn) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(r->>'kind', ' ') FROM (SELECT wal_delta_records($1, $2) AS r) s WHERE r->>'xid' <> '0' $$;
SELECT own_kinds(:'start', :'middle') AS before, own_kinds(:'middle', :'middle') AS between,
       own_kinds(:'middle', NULL) AS after, own_kinds(:'start', 'FFFFFFFF/FFFFFFFF') AS all;
ROLLBACK;
\set VERBOSITY sqlstate
SELECT wal_delta_usage(:'middle', :'start');
SELECT wal_delta_usage('FFFFFFFF/FFFFFFFF');
SELECT wal_delta_records('0/0');
\set VERBOSITY default

-- A page.
CREATE TABLE small (id int) USING wal_delta WITH (autovacuum_enabled = off);
INSERT INTO small VALUES (1), (2);
UPDATE small SET id = 258 WHERE id = 2;
SELECT wal_delta_page('small', 0) - '{lsn,checksum,digest,prune_xid,lines}'::text[] AS page;
SELECT line - '{xmin,xmax,infomask}'::text[] AS line
    FROM jsonb_array_elements(wal_delta_page('small', 0)->'lines') line;
CREATE TABLE parted (id int) PARTITION BY LIST (id);
CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1) USING wal_delta;
CREATE TABLE part2 PARTITION OF parted FOR VALUES IN (2) USING heap;
SELECT wal_delta_page('small', 1);
SELECT wal_delta_page('small', -1);
SELECT wal_delta_page('small', 4294967296);
SELECT wal_delta_page('part1', 0);
SELECT wal_delta_page('part2', 0);
SELECT wal_delta_page('parted', 0);
SELECT wal_delta_page('t_pkey', 0);
SELECT wal_delta_page('records', 0);
SELECT wal_delta_page(0, 0);
SELECT wal_delta_page(NULL, 0);
SELECT wal_delta_page('small', NULL);

-- Status.
SET wal_delta.deltas = off;
SELECT name, status, detail FROM wal_delta_status() WHERE name IN ('preloading', 'settings');
RESET wal_delta.deltas;
SELECT status FROM wal_delta_status() WHERE name = 'version';
SELECT status, detail LIKE '%inspect.parted%' AS named FROM wal_delta_status() WHERE name = 'partitions';
SELECT count(*) FROM wal_delta_status() WHERE (status = 'ok') <> (hint IS NULL);

-- Everything has a description, and only the counters are open to all.
SELECT pg_describe_object(classid, objid, 0) AS undescribed FROM pg_depend
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'wal_delta') AND deptype = 'e'
      AND classid <> 'pg_type'::regclass AND obj_description(objid, classid::regclass::name) IS NULL;
SELECT name, short_desc <> '' AS described FROM pg_settings WHERE name ~ '^wal_delta\.(page|delta|toast)' ORDER BY 1;
SELECT proname, has_function_privilege('public', oid, 'execute') AS public,
       has_function_privilege('pg_monitor', oid, 'execute') AS monitor,
       has_function_privilege('pg_read_server_files', oid, 'execute') AS read_files
    FROM pg_proc WHERE proname LIKE 'wal\_delta%' AND pronamespace = 'public'::regnamespace ORDER BY 1;
CREATE ROLE regress_inspect_user IN ROLE pg_monitor, pg_read_server_files;
GRANT USAGE ON SCHEMA inspect TO regress_inspect_user;
GRANT EXECUTE ON FUNCTION wal_delta_page TO regress_inspect_user;
SET ROLE regress_inspect_user;
SELECT wal_delta_page('small', 0);
SELECT (SELECT count(*) FROM wal_delta_status()) > 0 AS status, (SELECT count(*) FROM wal_delta_stats) > 0 AS stats,
       (SELECT count(*) FROM wal_delta_usage(:'start')) > 0 AS usage;
RESET ROLE;
DROP OWNED BY regress_inspect_user;
DROP ROLE regress_inspect_user;

-- The functions work from any schema, and see past objects that hide the catalogs.
BEGIN;
CREATE SCHEMA "Else where";
ALTER EXTENSION wal_delta SET SCHEMA "Else where";
CREATE TEMPORARY TABLE pg_class ();
CREATE FUNCTION pg_control_checkpoint() RETURNS int LANGUAGE sql AS 'SELECT 1';
SET LOCAL search_path = inspect, pg_catalog;
SELECT (SELECT count(*) FROM "Else where".wal_delta_status()) > 0 AS status,
       (SELECT count(*) FROM "Else where".wal_delta_stats) > 0 AS stats,
       (SELECT count(*) FROM "Else where".wal_delta_usage(:'start')) > 0 AS usage;
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA inspect CASCADE;
