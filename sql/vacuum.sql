-- VACUUM. The tables are temporary, so that no other session's snapshot holds it back.
SET default_table_access_method = wal_delta;
CREATE FUNCTION pg_temp.state(t regclass, OUT pages int, OUT visible int, OUT tuples real,
                              OUT dead_lines bigint, OUT frozen bigint, OUT faults bigint) AS $$
    SELECT relpages, relallvisible, reltuples, lines.*, (SELECT count(*) FROM wal_delta_verify(t))
    FROM pg_class, LATERAL (
        SELECT count(*) FILTER (WHERE line->>'state' = 'dead'), count(*) FILTER (WHERE line->'flags' ? 'frozen')
        FROM generate_series(0, relpages - 1) block, jsonb_array_elements(wal_delta_page(t, block)->'lines') line
    ) lines WHERE oid = t
$$ LANGUAGE sql;

CREATE TEMP TABLE plain (id int, value int) WITH (fillfactor = 100);
VACUUM plain;
SELECT * FROM pg_temp.state('plain');

-- Nothing is frozen before it must be.
INSERT INTO plain SELECT id, id FROM generate_series(1, 2260) id;
VACUUM plain;
SELECT * FROM pg_temp.state('plain');

-- Without indexes, one pass frees the lines, and new rows take the space.
DELETE FROM plain WHERE id % 2 = 0;
VACUUM plain;
SELECT * FROM pg_temp.state('plain');
INSERT INTO plain SELECT id, id FROM generate_series(2, 2260, 2) id;
VACUUM FREEZE plain;
SELECT * FROM pg_temp.state('plain');

-- Storage parameters choose as options do.
CREATE INDEX ON plain (id);
CREATE INDEX ON plain (value);
ALTER TABLE plain SET (vacuum_index_cleanup = off, vacuum_truncate = off);
DELETE FROM plain WHERE id > 226;
VACUUM plain;
SELECT * FROM pg_temp.state('plain');
VACUUM (INDEX_CLEANUP on, PARALLEL 2) plain;
SELECT * FROM pg_temp.state('plain');
VACUUM (TRUNCATE) plain;
SELECT * FROM pg_temp.state('plain');

-- A page that has been emptied takes the largest row.
CREATE TEMP TABLE wide (body text);
ALTER TABLE wide ALTER body SET STORAGE plain;
INSERT INTO wide SELECT repeat(letter, 8124) FROM unnest('{a,b,c}'::text[]) letter;
DELETE FROM wide WHERE body LIKE 'a%';
VACUUM wide;
INSERT INTO wide VALUES (repeat('d', 8124)) RETURNING ctid;

-- Holes that take rows like the page's own are left as they are, however full the page was.
CREATE TEMP TABLE packed (id bigint PRIMARY KEY, a bigint, b bigint, c bigint) WITH (fillfactor = 100);
INSERT INTO packed SELECT id, 0, 0, 0 FROM generate_series(1, 136) id;
DELETE FROM packed WHERE id % 2 = 1;
VACUUM packed;
SELECT page->'lower' AS lower, page->'upper' AS upper FROM wal_delta_page('packed', 0) page;

-- Every kind of index forgets its dead entries.
CREATE TEMP TABLE varied (id int, tags int[], place point);
CREATE INDEX ON varied USING hash (id);
CREATE INDEX ON varied USING brin (id) WITH (pages_per_range = 1);
CREATE INDEX ON varied USING gin (tags);
CREATE INDEX ON varied USING gist (place);
CREATE INDEX ON varied USING spgist (place);
INSERT INTO varied SELECT id, ARRAY[id % 2], point(id, 1) FROM generate_series(1, 1000) id;
DELETE FROM varied WHERE id % 2 = 0;
VACUUM varied;
INSERT INTO varied SELECT -id, ARRAY[7], point(-id, 7) FROM generate_series(1, 500) id;
SET enable_seqscan = off;
SELECT (SELECT count(*) FROM varied WHERE id = 2) AS hash, (SELECT count(*) FROM varied WHERE id > 0) AS brin,
       (SELECT count(*) FROM varied WHERE tags @> '{0}') AS gin,
       (SELECT count(*) FROM varied WHERE place <@ box '(0,0),(2000,2)') AS spatial;
RESET enable_seqscan;

-- Out-of-line values go with their rows.
CREATE TEMP TABLE toasted (body text);
ALTER TABLE toasted ALTER body SET STORAGE external;
INSERT INTO toasted VALUES (repeat('x', 50000));
DELETE FROM toasted;
VACUUM toasted;
SELECT pg_relation_size(oid) AS main, pg_relation_size(reltoastrelid) AS toast FROM pg_class WHERE oid = 'toasted'::regclass;
