-- Every kind of scan finds what it finds in a heap twin.
CREATE TABLE ours (id int PRIMARY KEY, class int, filler char(60)) USING wal_delta WITH (autovacuum_enabled = off);
CREATE INDEX ON ours (class);
INSERT INTO ours SELECT i, i % 10, '' FROM generate_series(1, 6000) i;
UPDATE ours SET filler = 'changed' WHERE id % 97 = 0;
UPDATE ours SET class = class + 1 WHERE id % 13 = 0;
DELETE FROM ours WHERE id % 7 = 0 OR id BETWEEN 2000 AND 2400;
CREATE TABLE twin USING heap AS
SELECT i AS id, i % 10 + (i % 13 = 0)::int AS class, (CASE WHEN i % 97 = 0 THEN 'changed' ELSE '' END)::char(60) AS filler
FROM generate_series(1, 6000) i WHERE NOT (i % 7 = 0 OR i BETWEEN 2000 AND 2400);

-- Runs a query, with TABLE standing for each table, and checks that the plan has the wanted node.
CREATE FUNCTION agrees(node text, query text, OUT planned bool, OUT same bool) LANGUAGE plpgsql AS $$
DECLARE
    plan json;
    digest text = 'SELECT md5(string_agg(q::text, '''' ORDER BY q::text)) FROM (%s) q';
    found text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) ' || replace(query, 'TABLE', 'ours') INTO plan;
    planned = plan::text LIKE '%"' || node || '"%';
    EXECUTE format(digest, replace(query, 'TABLE', 'ours')) INTO found;
    EXECUTE format('SELECT (%s) = $1', format(digest, replace(query, 'TABLE', 'twin'))) INTO same USING found;
END $$;

SELECT * FROM agrees('Seq Scan', 'SELECT * FROM TABLE');
SELECT * FROM agrees('Tid Range Scan', 'SELECT * FROM TABLE WHERE ctid >= ''(0,1)'' AND ctid < ''(999,0)''');
SET enable_seqscan = off;
SET enable_indexscan = off;
SELECT * FROM agrees('Bitmap Heap Scan', 'SELECT * FROM TABLE WHERE class < 4 OR id < 300');
CREATE INDEX ranges ON ours USING brin (filler);
SELECT * FROM agrees('ranges', 'SELECT * FROM TABLE WHERE filler = ''changed''');
RESET enable_indexscan;
SET enable_bitmapscan = off;
SELECT * FROM agrees('Index Scan', 'SELECT * FROM TABLE WHERE class = 3');
SELECT * FROM agrees('Index Only Scan', 'SELECT id FROM TABLE WHERE id > 100');
VACUUM ours;
SELECT * FROM agrees('Index Only Scan', 'SELECT id FROM TABLE WHERE id > 100');
RESET ALL;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT * FROM agrees('Gather', 'SELECT * FROM TABLE WHERE filler <> ''x''');
RESET ALL;

-- Addresses.
SELECT count(*) = (SELECT count(*) FROM twin) AS all_found FROM ours WHERE ctid = ANY (ARRAY(SELECT ctid FROM ours));
SELECT count(*) FROM ours WHERE ctid IN ('(0,7)', '(0,290)', '(0,0)', '(9999,1)');
SELECT ARRAY(SELECT id FROM ours WHERE ctid > '(3,5)' AND ctid <= '(5,9)')
     = ARRAY(SELECT id FROM ours WHERE (ctid > '(3,5)' AND ctid <= '(5,9)') IS TRUE) AS same_range;

-- Samples.
SELECT count(*) = (SELECT count(*) FROM twin) AS all_pages FROM ours TABLESAMPLE system (100);
SELECT count(*) = (SELECT count(*) FROM twin) AS all_rows FROM ours TABLESAMPLE bernoulli (100);
SELECT count(*) BETWEEN 1000 AND 1900 AS about_a_third, count(*) = count(twin.id) AS all_live
FROM ours TABLESAMPLE bernoulli (30) REPEATABLE (1) LEFT JOIN twin USING (id);
ANALYZE ours;
SELECT reltuples = (SELECT count(*) FROM twin) AS counted FROM pg_class WHERE relname = 'ours';

-- A cursor that turns round at random, across pages and at both ends.
DO $$
DECLARE
    ids int[] = ARRAY(SELECT id FROM ours);
    walk SCROLL CURSOR FOR SELECT id FROM ours;
    place int = 0;
    step int;
    found_id int;
BEGIN
    OPEN walk;
    FOR turn IN 1..400 LOOP
        step = hashint4(turn) % (CASE WHEN turn % 2 = 0 THEN 3 ELSE 1500 END);
        FETCH RELATIVE step FROM walk INTO found_id;
        place = greatest(0, least(cardinality(ids) + 1, place + step));
        ASSERT found_id IS NOT DISTINCT FROM ids[place], format('turn %s gave %s', turn, found_id);
    END LOOP;
END $$;
DROP TABLE ours, twin;
DROP FUNCTION agrees;
