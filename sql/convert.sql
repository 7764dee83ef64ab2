-- wal_delta_convert: what it takes and what it refuses. lab/tests/cluster/convert has crashes and other sessions.
SET default_table_access_method = heap;
CREATE SCHEMA conversions;
SET search_path = conversions, public;
CREATE VIEW methods AS
    SELECT c.relname, a.amname, (SELECT amname FROM pg_am WHERE oid = t.relam) AS toast,
           EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND refclassid = 'pg_am'::regclass) AS depends
    FROM pg_class c JOIN pg_am a ON a.oid = c.relam LEFT JOIN pg_class t ON t.oid = c.reltoastrelid
    WHERE c.relnamespace IN ('conversions'::regnamespace, pg_my_temp_schema()) AND c.relkind IN ('r', 'm')
    ORDER BY 1;

CREATE TABLE plain (id int PRIMARY KEY, body text) WITH (fillfactor = 100);
INSERT INTO plain SELECT id, 'row ' || id FROM generate_series(1, 1000) id;
CREATE MATERIALIZED VIEW summary AS SELECT id FROM plain WHERE id < 4;
CREATE UNIQUE INDEX ON summary (id);
CREATE UNLOGGED TABLE unlogged AS TABLE plain;
CREATE TEMPORARY TABLE own AS TABLE plain;
CALL wal_delta_convert('plain');
CALL wal_delta_convert('plain');
DO $$ DECLARE name regclass; BEGIN
    FOR name IN SELECT relname FROM methods WHERE amname = 'heap' LOOP CALL wal_delta_convert(name); END LOOP;
END $$;
TABLE methods;
DELETE FROM plain WHERE id = 2;
REFRESH MATERIALIZED VIEW CONCURRENTLY summary;
UPDATE unlogged SET body = 'new' WHERE id = 1;
UPDATE own SET body = 'new' WHERE id = 1;
SELECT name, pages > heap_form_pages AS some_adopted, heap_form_percent > 0 AS some_left
FROM methods, wal_delta_heap_form(relname::text::regclass);

-- A page that was noted for adoption may be gone by the commit.
BEGIN;
DELETE FROM unlogged WHERE id = 900;
TRUNCATE unlogged;
COMMIT;

CALL wal_delta_convert('plain', 'heap');
CALL wal_delta_convert('plain', 'heap');
CALL wal_delta_convert('summary', 'heap');
CALL wal_delta_convert('unlogged', 'heap');
CALL wal_delta_convert('own', 'heap');
TABLE methods;
SELECT (SELECT count(*) FROM plain) AS plain, (SELECT sum(id) FROM summary) AS summary,
       (SELECT body FROM own WHERE id = 1) AS own;
DROP TABLE own, unlogged;
DROP MATERIALIZED VIEW summary;

-- Refusals change nothing.
CALL wal_delta_convert('methods');
CALL wal_delta_convert('plain_pkey');
CALL wal_delta_convert('pg_class');
CALL wal_delta_convert(0);
CALL wal_delta_convert(NULL);
CALL wal_delta_convert('plain', NULL);
CALL wal_delta_convert('plain', 'btree');
CALL wal_delta_convert('plain', 'missing');
CREATE ACCESS METHOD convert_other TYPE TABLE HANDLER heap_tableam_handler;
CALL wal_delta_convert('plain', 'convert_other');
ALTER TABLE plain SET (user_catalog_table);
CALL wal_delta_convert('plain');
ALTER TABLE plain RESET (user_catalog_table, fillfactor);
ALTER EXTENSION plpgsql ADD TABLE plain;
CALL wal_delta_convert('plain');
ALTER EXTENSION plpgsql DROP TABLE plain;
-- A rollback would leave wal_delta's pages in a heap table.
BEGIN;
CALL wal_delta_convert('plain');
ROLLBACK;
DO $$ BEGIN CALL wal_delta_convert('plain'); EXCEPTION WHEN active_sql_transaction THEN RAISE NOTICE 'refused'; END $$;
SET default_transaction_read_only = on;
CALL wal_delta_convert('plain');
RESET default_transaction_read_only;
CREATE ROLE regress_converter;
GRANT USAGE ON SCHEMA conversions TO regress_converter;
GRANT ALL ON plain TO regress_converter;
SET ROLE regress_converter;
CALL wal_delta_convert('plain');
RESET ROLE;
TABLE methods;
ALTER TABLE plain OWNER TO regress_converter;
SET ROLE regress_converter;
CALL wal_delta_convert('plain');
RESET ROLE;
DROP TABLE plain;

CREATE TABLE tree (id int, body text) PARTITION BY RANGE (id);
CREATE TABLE tree_1 PARTITION OF tree FOR VALUES FROM (10) TO (20);
CREATE TABLE tree_2 PARTITION OF tree FOR VALUES FROM (20) TO (30) USING wal_delta;
CREATE TABLE tree_3 PARTITION OF tree FOR VALUES FROM (30) TO (40) PARTITION BY RANGE (id);
CREATE TABLE tree_3a PARTITION OF tree_3 FOR VALUES FROM (30) TO (35);
CREATE TABLE tree_4 PARTITION OF tree FOR VALUES FROM (40) TO (50) USING convert_other;
INSERT INTO tree VALUES (10), (20), (30);
CALL wal_delta_convert('tree');
TABLE methods;
DROP TABLE tree_4;
CREATE FOREIGN DATA WRAPPER convert_wrapper;
CREATE SERVER convert_server FOREIGN DATA WRAPPER convert_wrapper;
CREATE FOREIGN TABLE tree_far PARTITION OF tree FOR VALUES FROM (0) TO (10) SERVER convert_server;
CALL wal_delta_convert('tree');
SELECT * FROM wal_delta_heap_form('tree');

-- New partitions follow, unless they name a method. pg_partman makes them as tree_6 is made.
CREATE TABLE tree_3b PARTITION OF tree_3 FOR VALUES FROM (35) TO (40);
CREATE TABLE tree_5 PARTITION OF tree FOR VALUES FROM (50) TO (60) PARTITION BY RANGE (id);
CREATE TABLE tree_5a PARTITION OF tree_5 DEFAULT;
BEGIN;
CREATE TABLE tree_6 (LIKE tree);
INSERT INTO tree_6 VALUES (60);
ALTER TABLE tree ATTACH PARTITION tree_6 FOR VALUES FROM (60) TO (70);
INSERT INTO tree VALUES (61);
CREATE TABLE unattached (LIKE tree);
-- This one would outlive the rollback of its conversion.
SAVEPOINT attaching;
ALTER TABLE tree ATTACH PARTITION unattached FOR VALUES FROM (90) TO (100);
SELECT amname FROM methods WHERE relname = 'unattached';
ROLLBACK TO attaching;
CREATE TABLE tree_7 (LIKE tree) USING heap;
ALTER TABLE tree ATTACH PARTITION tree_7 FOR VALUES FROM (70) TO (80);
COMMIT;
CREATE TABLE tree_8 PARTITION OF tree FOR VALUES FROM (80) TO (90) USING heap;
TABLE methods;
CALL wal_delta_convert('tree', 'heap');
CREATE TABLE tree_9 PARTITION OF tree DEFAULT;
SELECT amname, bool_or(depends) AS depends, count(*) FROM methods GROUP BY 1;
SELECT id FROM tree WHERE id >= 10 ORDER BY id;

SET client_min_messages = warning;
DROP SCHEMA conversions CASCADE;
DROP FOREIGN DATA WRAPPER convert_wrapper CASCADE;
DROP ACCESS METHOD convert_other;
DROP ROLE regress_converter;
