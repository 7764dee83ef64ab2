-- Small edits of large values are stored as patches, and read back as on heap.
\set ECHO none
\i sql/toast_helpers.psql
\set ECHO all
\pset tuples_only on
\pset format unaligned

-- Each storage mode and compression method.
CALL create_both('id int PRIMARY KEY, pglz text, lz4 text, external text, main text, random text');
CALL on_both('ALTER TABLE @ ALTER external SET STORAGE external, ALTER main SET STORAGE main,
              ALTER lz4 SET COMPRESSION ' || :'lz4');
CALL on_both('INSERT INTO @ VALUES (1, prose(1, 40000), prose(2, 40000), prose(3, 40000), prose(4, 40000), noise(5, 40000))');
SELECT state();
CREATE FUNCTION edit(expression text) RETURNS text LANGUAGE sql AS $$
  CALL on_both(format('UPDATE @ SET pglz = %s, lz4 = %s, external = %s, main = %s, random = %s',
    replace(expression, '?', 'pglz'), replace(expression, '?', 'lz4'), replace(expression, '?', 'external'),
    replace(expression, '?', 'main'), replace(expression, '?', 'random')));
  SELECT state()
$$;
CREATE FUNCTION ids() RETURNS oid[] LANGUAGE sql AS $$ SELECT array_agg(id ORDER BY id) FROM stored('delta') $$;

-- An equal value keeps its pointer, whether that names a base or a patch.
SELECT ids() AS bases \gset
SELECT edit($$? || ''$$), ids() = :'bases';
SELECT edit($$? || 'appended'$$), ids() @> :'bases';
SELECT ids() AS patched \gset
SELECT edit($$? || ''$$), ids() = :'patched';

-- Edits anywhere leave the bases alone.
SELECT edit($$'prepended' || ?$$);
SELECT edit($$overlay(? PLACING 'inserted' FROM 20000 FOR 0)$$);
SELECT edit($$overlay(? PLACING '' FROM 9000 FOR 500)$$);
SELECT edit($$substr(?, 30001) || left(?, 30000)$$);
SELECT ids() @> :'bases', max(bytes) < 200 FROM stored('delta') WHERE is_patch;

-- A patch grows by a chunk, and loses it again.
SELECT edit($$? || noise(9, 3000)$$), (SELECT min(bytes) > 1996 FROM stored('delta'));
SELECT bool_and(same_rows(format('substr(pglz, %1$s, %2$s), substr(lz4, %1$s, %2$s), substr(external, %1$s, %2$s),
                                  substr(main, %1$s, %2$s), substr(random, %1$s, %2$s)', start, len)))
FROM unnest(ARRAY[1, 1997, 9500, 29000, 39500, 41000, 50000]) start, unnest(ARRAY[0, 1, 40, 5000, 50000]) len;
SELECT same_rows('octet_length(pglz), length(lz4), right(external, 9)');
SELECT edit('left(?, -3000)'), (SELECT max(bytes) < 200 FROM stored('delta') WHERE is_patch);

-- Whatever is rolled back leaves the patch and its base as they were.
SELECT ids() AS patched \gset
BEGIN;
SELECT edit($$? || 'one'$$);
SAVEPOINT before_new_base;
SELECT edit('noise(6, 30000)');
ROLLBACK TO before_new_base;
SELECT edit($$? || 'two'$$);
SAVEPOINT before_delete;
CALL on_both('DELETE FROM @');
SELECT state();
ROLLBACK TO before_delete;
SELECT edit($$? || 'three'$$);
ROLLBACK;
SELECT state(), ids() = :'patched';

-- A cursor goes on seeing the version that it started with.
BEGIN;
SELECT md5(t::text) AS digest FROM twin t \gset
DECLARE old CURSOR FOR SELECT md5(t::text) = :'digest' FROM delta t;
SELECT edit($$? || 'more'$$), edit('NULL');
FETCH old;
ROLLBACK;

-- Copies own their values: in another row, column and table.
CALL on_both('INSERT INTO @ SELECT 2, pglz, lz4, external, main, random FROM @');
SELECT state();
CALL on_both('UPDATE @ SET pglz = lz4, lz4 = pglz, external = random WHERE id = 1');
SELECT state();
CREATE TABLE copied USING heap AS TABLE delta;
SELECT count(*) FROM (TABLE copied INTERSECT TABLE twin) alike;
CALL on_both('DELETE FROM @ WHERE id = 1');
SELECT state();

-- A value that is replaced takes its base along, whatever replaces it.
SELECT edit($$? || '.'$$), edit('noise(7, 30000)');
SELECT edit($$? || '.'$$), edit('left(?, 12000)');
SELECT edit($$? || '.'$$), edit('left(?, 100)');
SELECT edit('prose(8, 50000)'), edit($$? || '.'$$), edit('NULL');

-- The setting stops new patches, and not the reading of old ones.
SELECT edit('prose(8, 50000)'), edit($$? || '.'$$);
SET wal_delta.toast_patches = off;
SELECT state(), edit($$? || '.'$$);
SELECT ids() AS bases \gset
SELECT edit($$? || ''$$), ids() && :'bases';
RESET wal_delta.toast_patches;

-- Writing a value again applies the column's new storage and compression.
SELECT edit($$? || '.'$$);
CALL on_both('ALTER TABLE @ ALTER pglz SET STORAGE external, ALTER lz4 SET COMPRESSION pglz');
CALL on_both($$UPDATE @ SET pglz = pglz || '', lz4 = lz4 || ''$$);
SELECT same_rows('t, pg_column_size(pglz)'), count(*) FILTER (WHERE bytes = 50003) FROM stored('delta');
SELECT :'lz4' = 'pglz' OR same_rows('pg_column_compression(lz4)');

-- ALTER TABLE stores every value plain when it rewrites.
SELECT edit($$? || '.'$$);
CALL on_both('ALTER TABLE @ ALTER id TYPE bigint');
SELECT state(), edit($$? || '.'$$);
ALTER TABLE delta SET ACCESS METHOD heap;
SELECT state();
ALTER TABLE delta SET ACCESS METHOD wal_delta;
SELECT state(), edit($$? || '.'$$);
CALL on_both('ALTER TABLE @ DROP random');
CALL on_both('UPDATE @ SET id = 3');
SELECT state();
CALL on_both('DELETE FROM @');
SELECT state();

-- Other types, and other statements.
CALL create_both('id int PRIMARY KEY, document jsonb, image bytea, list int[]');
CALL on_both($$INSERT INTO @ SELECT 1, jsonb_object_agg('key' || i, prose(i, 30)), noise(1, 20000)::bytea,
                                    array_agg(hashint4(i)) FROM generate_series(1, 800) i$$);
CALL on_both($$UPDATE @ SET document['key400'] = '"short"', image = set_byte(image, 9, 0), list[7] = 7$$);
SELECT state();
CALL on_both($$INSERT INTO @ VALUES (1, '{"new": 1}') ON CONFLICT (id)
               DO UPDATE SET document = @.document || excluded.document$$);
CALL on_both($$MERGE INTO @ USING (VALUES (1)) source (id) ON @.id = source.id
               WHEN MATCHED THEN UPDATE SET document = document - 'key1', list = list || 1$$);
SELECT state(), max(bytes) < 500 FROM stored('delta') WHERE is_patch;

-- Tables that are not logged.
ALTER TABLE delta SET UNLOGGED;
CALL on_both('UPDATE @ SET list[8] = 8');
SELECT state();
CREATE TEMPORARY TABLE delta USING wal_delta AS TABLE twin;
CALL on_both('UPDATE @ SET list[9] = 9');
CALL on_both('UPDATE @ SET list[10] = 10');
SELECT state();
DROP TABLE pg_temp.delta;

-- A value that fits its row when compressed stays there, however often it is edited, or returns there.
CALL create_both('id int PRIMARY KEY, body text, main text');
CALL on_both('ALTER TABLE @ ALTER main SET STORAGE main');
CALL on_both('INSERT INTO @ VALUES (1, prose(1, 4000), NULL)');
CREATE FUNCTION prepend() RETURNS text LANGUAGE sql AS $$
  CHECKPOINT;
  CALL on_both($q$UPDATE @ SET body = 'x' || body$q$);
  SELECT state()
$$;
SELECT prepend(), prepend(), prepend();
CALL on_both('UPDATE @ SET body = prose(1, 4000) || noise(1, 500)');
CALL on_both('INSERT INTO @ VALUES (2, NULL, prose(2, 16000) || noise(2, 3000))');
SELECT prepend();
CALL on_both('UPDATE @ SET body = left(body, -500), main = left(main, -1500)');
SELECT state(), same_rows('pg_column_size(body), pg_column_size(main)');

-- A variable holds only a pointer, which CLUSTER must leave valid: for a plain value, a patched one, and one
-- whose patched form does not compress.
CALL create_both('id int PRIMARY KEY, body text');
CALL on_both('INSERT INTO @ VALUES (1, prose(1, 40000)), (2, prose(2, 40000)), (3, noise(3, 4000))');
CALL on_both($$UPDATE @ SET body = 'x' || body WHERE id > 1$$);
CALL on_both($$UPDATE @ SET body = 'y' || body WHERE id > 1$$);
CALL on_both($$UPDATE @ SET body = 'z' || body WHERE id > 1$$);
CREATE FUNCTION held_across_cluster(wanted int, OUT slice bool, OUT whole bool) LANGUAGE plpgsql AS $$
DECLARE
  held text := (SELECT body FROM delta WHERE id = wanted);
BEGIN
  CLUSTER delta USING delta_pkey;
  SELECT substr(held, 1, 20) = substr(body, 1, 20) INTO slice FROM twin WHERE id = wanted;
  SELECT held = body INTO whole FROM twin WHERE id = wanted;
END $$;
SELECT state();
SELECT * FROM held_across_cluster(2);
SELECT * FROM held_across_cluster(3);
SELECT * FROM held_across_cluster(1);
SELECT state();
-- A variable outlives the subtransaction that filled it, though that one's lock on the table does not.
CREATE FUNCTION held_across_abort(OUT slice bool, OUT whole bool) LANGUAGE plpgsql AS $$
DECLARE
  held text;
BEGIN
  BEGIN
    SELECT body INTO held FROM delta WHERE id = 2;
    RAISE division_by_zero;
  EXCEPTION WHEN division_by_zero THEN
    CLUSTER delta;
  END;
  SELECT substr(held, 1, 20) = substr(body, 1, 20) INTO slice FROM twin WHERE id = 2;
  SELECT held = body INTO whole FROM twin WHERE id = 2;
END $$;
SELECT * FROM held_across_abort();
-- Versions that share a base get one each, and the live one can be edited further.
BEGIN;
CALL on_both($$UPDATE @ SET body = body || '.' WHERE id = 1$$);
SELECT * FROM held_across_cluster(1);
COMMIT;
CALL on_both($$UPDATE @ SET body = body || '!'$$);
SELECT state(), (SELECT count(*) FROM wal_delta_verify('delta'));

-- A rewrite drops the bytes that an edit removed from a base, also while a variable holds the value.
CALL create_both('id int PRIMARY KEY, body text');
CALL on_both($$INSERT INTO @ VALUES (1, 'SECRET' || prose(1, 40000))$$);
CALL on_both('UPDATE @ SET body = substr(body, 7)');
CREATE FUNCTION has_secret(OUT has bool) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format($q$SELECT bool_or(position('SECRET' IN chunk_data) > 0) FROM %s$q$, toast_of('delta')) INTO has;
END $$;
SELECT has_secret();
SELECT * FROM held_across_cluster(1);
SELECT has_secret(), state(), (SELECT sum(bytes) FROM stored('delta')) - (SELECT sum(bytes) FROM stored('twin'));
-- With patches off it leaves none.
SET wal_delta.toast_patches = off;
SELECT * FROM held_across_cluster(1);
SELECT state(), same_chunks();
RESET wal_delta.toast_patches;

-- Over many edits the base is renewed, and the value never takes twice its plain size.
CALL create_both('id int PRIMARY KEY, body text');
CALL on_both('INSERT INTO @ VALUES (1, prose(1, 20000))');
CREATE TABLE seen (id oid PRIMARY KEY);
DO $$
BEGIN
  FOR i IN 1..200 LOOP
    CALL on_both(format('UPDATE @ SET body = overlay(body PLACING noise(%s, %s) FROM %s FOR %s)',
                        i, i % 90, abs(hashint4(i)) % 15000 + 1, i % 83));
    ASSERT same_rows();
    ASSERT (SELECT sum(bytes) FROM stored('delta')) < 2 * (SELECT sum(bytes) FROM stored('twin'));
    INSERT INTO seen SELECT id FROM stored('delta') WHERE NOT is_patch ON CONFLICT DO NOTHING;
    COMMIT;
  END LOOP;
END $$;
SELECT count(*) BETWEEN 2 AND 10 FROM seen;
DELETE FROM delta;
SELECT count(*) FROM stored('delta');

DROP SCHEMA large CASCADE;
