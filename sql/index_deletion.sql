-- Indexes drop dead entries between vacuums, and only dead ones. The tables are temporary, so that no
-- other session's snapshot keeps a row from being dead.
SET client_min_messages = warning;
CREATE SCHEMA index_deletion;
SET search_path = index_deletion, public;
CREATE EXTENSION IF NOT EXISTS amcheck;

-- Bottom-up: every update adds an entry with the same key to the index on id.
CREATE TEMP TABLE w (id int, n int) USING wal_delta WITH (fillfactor = 100);
CREATE TEMP TABLE h (id int, n int) USING heap;
INSERT INTO w SELECT g, 0 FROM generate_series(1, 1000) g;
INSERT INTO h TABLE w;
CREATE INDEX w_id ON w (id) WITH (deduplicate_items = off);
CREATE INDEX h_id ON h (id) WITH (deduplicate_items = off);
CREATE INDEX ON w (n);
CREATE INDEX ON h (n);
DO $$
BEGIN
    FOR round IN 1..200 LOOP
        UPDATE w SET n = round WHERE hashint4(id * 1000 + round) % 20 = 0;
        UPDATE h SET n = round WHERE hashint4(id * 1000 + round) % 20 = 0;
        COMMIT;
    END LOOP;
END $$;
-- All 11,000 entries would take over 25 pages.
SELECT pg_relation_size('w_id') / 8192 < 15 AS small, pg_relation_size('w_id') <= pg_relation_size('h_id') * 1.5 AS like_heap;
SELECT bt_index_parent_check('w_id', heapallindexed => true);

-- Versions that a cursor can still see keep their entries.
UPDATE w SET n = 20;
BEGIN;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
DECLARE old CURSOR FOR SELECT count(*), min(n), max(n) FROM w WHERE id > 0;
DO $$ BEGIN FOR round IN 21..25 LOOP UPDATE w SET n = round; END LOOP; END $$;
FETCH old;
COMMIT;

-- Simple deletion: scans mark dead entries, and each method that can then reuses their space.
CREATE TEMP TABLE queue (id int, spot point) USING wal_delta;
CREATE INDEX queue_btree ON queue (id);
CREATE INDEX queue_hash ON queue USING hash (id);
CREATE INDEX queue_gist ON queue USING gist (spot);
CREATE TEMP TABLE twin (LIKE queue INCLUDING INDEXES) USING heap;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
DO $$
DECLARE name text;
BEGIN
    FOR round IN 1..20 LOOP
        FOREACH name IN ARRAY '{queue,twin}'::text[] LOOP
            EXECUTE format('DELETE FROM %s', name);
            COMMIT;
            EXECUTE format('SELECT count(*) FROM %s WHERE id >= 0', name);
            EXECUTE format('SELECT count(*) FROM %s WHERE id = 1', name);
            EXECUTE format($q$SELECT count(*) FROM %s WHERE spot <@ box '(0,0),(200,200)'$q$, name);
            EXECUTE format('INSERT INTO %s SELECT 1, point(g, g) FROM generate_series(1, 100) g', name);
            COMMIT;
        END LOOP;
    END LOOP;
END $$;
SELECT ours, pg_relation_size(ours) <= pg_relation_size(theirs) AS like_heap
FROM unnest('{queue_btree,queue_hash,queue_gist}'::regclass[], '{twin_id_idx,twin_id_idx1,twin_spot_idx}'::regclass[])
    AS pair (ours, theirs);
SELECT (SELECT count(*) FROM queue WHERE id >= 0) AS btree, (SELECT count(*) FROM queue WHERE id = 1) AS hash,
    (SELECT count(*) FROM queue WHERE spot <@ box '(0,0),(200,200)') AS gist;
RESET enable_seqscan;

-- An entry that vacuum has missed is reported, not trusted.
CREATE TEMP TABLE stale (id int, n int) USING wal_delta WITH (fillfactor = 100);
CREATE INDEX stale_id ON stale (id) WITH (deduplicate_items = off);
CREATE INDEX ON stale (n);
INSERT INTO stale SELECT 1, g FROM generate_series(1, 400) g;
DELETE FROM stale WHERE n <= 10;
UPDATE pg_index SET indisready = false WHERE indexrelid = 'stale_id'::regclass;
ALTER TABLE stale SET (fillfactor = 10);
VACUUM (INDEX_CLEANUP on) stale;
UPDATE pg_index SET indisready = true WHERE indexrelid = 'stale_id'::regclass;
UPDATE stale SET n = -n WHERE n > 380;

DISCARD TEMP;
DROP SCHEMA index_deletion CASCADE;
