-- Every command that rewrites or moves a table, against a heap twin.
SET client_min_messages = warning;
CREATE SCHEMA rewrites;
SET search_path = rewrites, public;
CREATE EXTENSION IF NOT EXISTS amcheck;

CREATE TABLE w (id int PRIMARY KEY, n int, spare text, body text) USING wal_delta WITH (autovacuum_enabled = off);
CREATE TABLE h (id int PRIMARY KEY, n int, spare text, body text) USING heap WITH (autovacuum_enabled = off);
CREATE PROCEDURE twice(command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(command, '@', 'h');
    EXECUTE replace(command, '@', 'w');
END $$;
CREATE FUNCTION noise(seed int, bytes int) RETURNS text LANGUAGE sql IMMUTABLE AS
    $$SELECT left(string_agg(md5(seed || '.' || g), ''), bytes) FROM generate_series(0, bytes / 32) g$$;
CREATE FUNCTION state(OUT method name, OUT rows bigint, OUT same bool) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bt_index_parent_check('w_pkey', heapallindexed => true);
    SELECT amname INTO method FROM pg_class JOIN pg_am ON pg_am.oid = relam WHERE pg_class.oid = 'w'::regclass;
    EXECUTE 'SELECT count(*), bool_and(w::text IS NOT DISTINCT FROM h::text) FROM w FULL JOIN h USING (id)'
        INTO rows, same;
END $$;
CREATE FUNCTION stored_by(key text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE result bool;
BEGIN
    EXECUTE format('SELECT array_agg(id ORDER BY ctid) = array_agg(id ORDER BY %s) FROM w', key) INTO result;
    RETURN result;
END $$;

CALL twice($$INSERT INTO @ SELECT g, g * 7919 % 3001, repeat('s', 100), noise(g, CASE WHEN g % 100 = 0 THEN 9000 ELSE 20 END)
             FROM generate_series(1, 3000) g$$);
CALL twice($$UPDATE @ SET body = body || '!' WHERE id % 4 = 0$$);
CALL twice('DELETE FROM @ WHERE id % 3 = 0');
CALL twice('CREATE UNIQUE INDEX @_n ON @ (n)');
CALL twice('CREATE INDEX @_down ON @ ((-id))');

-- VACUUM FULL keeps the order and xmin, which clients use to notice changes.
CREATE TABLE earlier USING heap AS SELECT id, xmin::text AS inserter, ctid AS place FROM w;
VACUUM FULL w;
SELECT * FROM state();
SELECT array_agg(id ORDER BY w.ctid) = array_agg(id ORDER BY place) AS same_order, bool_and(w.xmin::text = inserter) AS same_xmin
FROM w JOIN earlier USING (id);

-- CLUSTER by sorting and by scanning the index.
SET enable_indexscan = off;
CLUSTER w USING w_n;
SELECT *, stored_by('n') FROM state();
CLUSTER w USING w_down;
SELECT *, stored_by('-id') FROM state();
RESET enable_indexscan;
SET enable_sort = off;
CLUSTER w USING w_n;
SELECT *, stored_by('n') FROM state();
RESET enable_sort;

-- Dropped columns give up their space, and added ones keep their defaults.
SELECT pg_relation_size('w') AS with_spare \gset
CALL twice($$ALTER TABLE @ DROP spare, ADD added text DEFAULT 'at first'$$);
CALL twice($$ALTER TABLE @ ALTER added SET DEFAULT 'later'$$);
VACUUM FULL w;
SELECT *, pg_relation_size('w') < :with_spare * 0.7 AS smaller FROM state();

-- The rewrites that core does through scans and inserts.
CALL twice('ALTER TABLE @ ALTER n TYPE bigint USING n * 2, ADD serial_number int GENERATED ALWAYS AS (id + 1) STORED');
SELECT * FROM state();
ALTER TABLE w SET UNLOGGED;
CALL twice('UPDATE @ SET n = -n WHERE id < 500');
CLUSTER w USING w_pkey;
SELECT *, stored_by('id') FROM state();
ALTER TABLE w SET LOGGED;
SELECT * FROM state();
ALTER TABLE w SET ACCESS METHOD heap;
CALL twice($$UPDATE @ SET body = body || '?' WHERE id % 50 = 0$$);
SELECT * FROM state();
ALTER TABLE w SET ACCESS METHOD wal_delta;
SELECT * FROM state();

SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_rewrites LOCATION '';
ALTER TABLE w SET TABLESPACE regress_rewrites;
CALL twice($$UPDATE @ SET body = body || '#' WHERE id % 25 = 0$$);
VACUUM FULL w;
SELECT * FROM state();
ALTER TABLE w SET TABLESPACE pg_default;
SELECT * FROM state();
DROP TABLESPACE regress_rewrites;

-- A TOAST table on its own, with patches in it.
CALL twice($$UPDATE @ SET body = body || '+' WHERE id % 100 = 0$$);
SELECT reltoastrelid::regclass AS toast FROM pg_class WHERE oid = 'w'::regclass \gset
VACUUM FULL :toast;
SELECT * FROM state();

-- A rewrite that is rolled back, and one after the transaction's own changes.
BEGIN;
CLUSTER w USING w_down;
ROLLBACK;
BEGIN;
CALL twice($$UPDATE @ SET body = 'x' || body WHERE id % 2 = 0$$);
CALL twice($$UPDATE @ SET n = n + 100000 WHERE id % 4 = 0$$);
CALL twice('DELETE FROM @ WHERE id % 8 = 0');
CLUSTER w USING w_n;
CALL twice($$UPDATE @ SET body = 'y' || body WHERE id % 5 = 0$$);
COMMIT;
SELECT * FROM state();

CREATE MATERIALIZED VIEW view USING wal_delta AS SELECT id, body FROM w;
CREATE UNIQUE INDEX view_id ON view (id);
CALL twice('DELETE FROM @ WHERE id > 1000');
REFRESH MATERIALIZED VIEW CONCURRENTLY view;
CLUSTER view USING view_id;
SELECT count(*), bool_and(view.body IS NOT DISTINCT FROM h.body) FROM view FULL JOIN h USING (id);

-- Snapshots of the rewriting transaction see what they saw before.
CREATE TABLE own (id int PRIMARY KEY, n int) USING wal_delta;
CREATE FUNCTION seen() RETURNS text LANGUAGE plpgsql STABLE AS
    $$BEGIN RETURN (SELECT string_agg(own::text, ' ' ORDER BY id) FROM own); END$$;
INSERT INTO own VALUES (1, 0), (2, 0);
BEGIN;
DECLARE at_start CURSOR FOR SELECT seen();
INSERT INTO own VALUES (3, 0);
DECLARE inserted CURSOR FOR SELECT seen();
UPDATE own SET n = 1 WHERE id > 1;
DECLARE updated CURSOR FOR SELECT seen();
DELETE FROM own WHERE id <> 2;
CLUSTER own USING own_pkey;
FETCH at_start;
FETCH inserted;
FETCH updated;
SELECT seen();
COMMIT;

-- Pages are filled as inserts fill them, none is left empty, and old rows are frozen.
CREATE TEMP TABLE filled (id int, pad char(500)) USING wal_delta;
INSERT INTO filled SELECT g, '' FROM generate_series(1, 1500) g;
CREATE TEMP VIEW filling AS
    SELECT count(*) FILTER (WHERE ctid < '(1,0)') AS rows_per_page, pg_relation_size('filled') / 8192 AS pages FROM filled;
TABLE filling;
VACUUM FULL filled;
TABLE filling;
SELECT age(relfrozenxid) < (SELECT min(age(xmin)) FROM filled) AS frozen FROM pg_class WHERE oid = 'filled'::regclass;
ALTER TABLE filled SET (fillfactor = 100);
VACUUM FULL filled;
TABLE filling;
ALTER TABLE filled SET (fillfactor = 50);
VACUUM FULL filled;
TABLE filling;
DELETE FROM filled;
VACUUM FULL filled;
TABLE filling;

-- Heap's largest row converts.
CREATE TABLE wide (body text) USING heap;
ALTER TABLE wide ALTER body SET STORAGE PLAIN;
INSERT INTO wide VALUES (repeat('x', 8132));
ALTER TABLE wide SET ACCESS METHOD wal_delta;
UPDATE wide SET body = repeat('y', 8132) RETURNING length(body);
VACUUM FULL wide;
SELECT length(body) FROM wide;

DISCARD TEMP;
DROP SCHEMA rewrites CASCADE;
