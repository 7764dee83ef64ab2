-- Plain TOAST: the same values are compressed and moved out as on heap, into the same chunks.
\set ECHO none
\i sql/toast_helpers.psql
\set ECHO all
\pset tuples_only on
\pset format unaligned

-- Which tables get a TOAST table.
DO $$
DECLARE
  columns text;
BEGIN
  FOREACH columns IN ARRAY ARRAY['a int', 'a text', 'a varchar(10)', 'a varchar(3000)', 'a numeric(10)', 'a int[]',
                                 'a bit(15999)', 'a bit(16100)', 'a oidvector', 'a char, b float8, c varchar(496)'] LOOP
    CALL create_both(columns);
    ASSERT (toast_of('delta') IS NULL) = (toast_of('twin') IS NULL), columns;
  END LOOP;
END $$;

CALL create_both('id int PRIMARY KEY, a text, b text, c text, d text');
SELECT amname FROM pg_class JOIN pg_am ON pg_am.oid = relam WHERE pg_class.oid = toast_of('delta');

-- Four full chunks share a page.
INSERT INTO delta VALUES (0, noise(0, 8 * 1996));
SELECT pg_relation_size(toast_of('delta')) / 8192;

-- Every mix of sizes, with each storage mode, compression method and target.
CREATE TABLE samples AS
SELECT n, CASE WHEN n % 2 = 0 THEN prose(n::int, len) ELSE noise(n::int, len) END AS value
FROM unnest(ARRAY[20, 24, 300, 300, 1000, 1000, 2100, 2004, 3900, 1996, 7000, 3992, 30000, 9000, NULL])
     WITH ORDINALITY AS lengths (len, n);
CREATE TABLE mixes AS
SELECT id, a.value AS a, b.value AS b, c.value AS c, left(d.value, 900) AS d
FROM generate_series(1, 120) id, samples a, samples b, samples c, samples d
WHERE (a.n, b.n, c.n, d.n) = (id % 15 + 1, id / 8 + 1, abs(hashint4(id)) % 15 + 1, abs(hashint4(-id)) % 15 + 1);
CREATE FUNCTION stored_alike() RETURNS bool LANGUAGE sql AS $$
  SELECT same_chunks() AND same_rows('t, pg_column_size(a), pg_column_size(b), pg_column_size(c), pg_column_size(d),
    pg_column_compression(a), pg_column_compression(b), pg_column_compression(c), pg_column_compression(d)')
$$;
CREATE FUNCTION loads_alike(change text) RETURNS bool LANGUAGE sql AS $$
  CALL on_both('TRUNCATE @; ALTER TABLE @ ' || change);
  CALL on_both($q$INSERT INTO @ SELECT id, a || '', b || '', c || '', d || '' FROM mixes$q$);
  SELECT stored_alike()
$$;
SELECT loads_alike('ALTER a SET STORAGE extended');
SELECT loads_alike('ALTER a SET COMPRESSION ' || :'lz4');
SELECT loads_alike('ALTER b SET STORAGE external');
SELECT loads_alike('ALTER c SET STORAGE main');
SELECT loads_alike('ALTER d SET STORAGE plain');
SELECT loads_alike('SET (toast_tuple_target = 128)');
SELECT loads_alike('SET (toast_tuple_target = 5000)');
SELECT loads_alike('RESET (toast_tuple_target), ALTER a SET STORAGE main');
SELECT loads_alike('ALTER a SET STORAGE extended');

-- Slices, within a chunk, across chunks and past the end.
SELECT bool_and(same_rows(format('substr(a, %1$s, %2$s), substr(b, %1$s, %2$s), substr(c, %1$s, %2$s)', start, len)))
FROM unnest(ARRAY[1, 1996, 1997, 3990, 29999, 40000]) start, unnest(ARRAY[0, 1, 2, 5000]) len;

-- Values of another table, of another row and of another column are copied.
SET wal_delta.toast_patches = off;
CALL on_both('TRUNCATE @; INSERT INTO @ TABLE mixes');
SELECT stored_alike();
CALL on_both('UPDATE @ SET a = b, b = a WHERE id % 2 = 0');
CALL on_both('UPDATE @ SET c = other.a FROM @ other WHERE other.id = @.id + 1 AND @.id % 3 = 0');
CALL on_both('UPDATE @ SET d = NULL, a = NULL WHERE id % 5 = 0');
CALL on_both('UPDATE @ SET id = -id WHERE id % 7 = 0');
CALL on_both('DELETE FROM @ WHERE id % 4 = 0');
SELECT stored_alike();
RESET wal_delta.toast_patches;

-- Columns that were added and dropped since a row was written.
CALL on_both($$ALTER TABLE @ ADD e text DEFAULT noise(1, 5000), ADD f int, DROP b$$);
CALL on_both('UPDATE @ SET f = 1 WHERE id % 2 = 1');
SELECT same_rows(), same_chunks();
CALL on_both('DELETE FROM @');
SELECT state();

-- Expanded values.
CALL create_both('id int PRIMARY KEY, list int[]');
DO $$
DECLARE
  list int[] := '{}';
BEGIN
  FOR i IN 1..3000 LOOP
    list[i] := hashint4(i);
  END LOOP;
  INSERT INTO delta VALUES (1, list);
  INSERT INTO twin VALUES (1, list);
END $$;
SELECT state(), same_chunks();

-- A row that cannot be made to fit.
CALL create_both('id int PRIMARY KEY, a text');
ALTER TABLE delta ALTER a SET STORAGE plain;
INSERT INTO delta VALUES (1, noise(1, 9000));
-- One that just fits on heap's page keeps its last resort in the row.
ALTER TABLE delta ALTER a SET STORAGE main;
INSERT INTO delta VALUES (1, noise(1, 8128));
SELECT a = noise(1, 8128), (SELECT count(*) FROM stored('delta')) FROM delta;

-- A speculative insertion that is taken back takes its chunks along. The index's function inserts
-- the conflicting row once the check for conflicts is over.
CALL create_both('id int, a text');
CREATE SEQUENCE calls;
CREATE FUNCTION intrude() RETURNS void LANGUAGE sql AS $$ INSERT INTO delta VALUES (1, 'first') $$;
CREATE FUNCTION intruding(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  IF nextval('calls') = 2 THEN
    PERFORM intrude();
  END IF;
  RETURN id;
END $$;
CREATE UNIQUE INDEX ON delta (intruding(id));
INSERT INTO delta VALUES (1, noise(1, 9000)) ON CONFLICT DO NOTHING;
SELECT a, (SELECT count(*) FROM stored('delta')), pg_relation_size(toast_of('delta')) > 0 FROM delta;

-- A frozen load.
CALL create_both('id int, a text DEFAULT noise(1, 5000)');
BEGIN;
TRUNCATE delta;
COPY delta (id) FROM stdin (FREEZE);
1
\.
COMMIT;
SELECT a = noise(1, 5000) FROM delta;

DROP SCHEMA large CASCADE;
