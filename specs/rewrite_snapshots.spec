# A rewrite keeps what older snapshots see, and the links from those versions to later ones.

setup
{
    CREATE TABLE t (id int, place int, n int, body text) USING wal_delta WITH (autovacuum_enabled = off);
    CREATE INDEX t_place ON t (place);
    INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 6000) g;
    UPDATE t SET body = (SELECT string_agg(md5(id || '.' || i), '') FROM generate_series(1, 200) i) WHERE id <= 5;
    CREATE TABLE places (place tid, id int) USING heap;
}

teardown { DROP TABLE t, places; }

session reader
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS taken; }
step read { SELECT count(*), sum(place) AS places, sum(n) AS n, sum(length(body || '')) AS bytes FROM t WHERE place > -9999; }
step note_places { INSERT INTO places SELECT ctid, id FROM t; }
step update_updated { UPDATE t SET n = 9 WHERE id = 2; }
step update_deleted { UPDATE t SET n = 9 WHERE id = 5; }
step end { COMMIT; }

# Half of the rows move to the front of the index, so that their successors are copied first.
session writer
step change
{
    UPDATE t SET n = 1, place = CASE WHEN id % 2 = 0 THEN -place ELSE place + 6000 END, body = body || '!' WHERE id <> 5;
    DELETE FROM t WHERE id = 5;
}
step change_again { UPDATE t SET n = 2 WHERE id % 3 = 0; }
step little_memory { SET maintenance_work_mem = '1MB'; }
step vacuum_full { VACUUM FULL t; }
step cluster_by_sort { SET enable_indexscan = off; CLUSTER t USING t_place; RESET enable_indexscan; }
step cluster_by_scan { SET enable_sort = off; CLUSTER t USING t_place; RESET enable_sort; }
step follow_links
{
    SELECT count(*) AS linked, sum(n) AS n
    FROM (SELECT id, currtid2('t', place) AS latest FROM places OFFSET 0) p JOIN t ON t.ctid = latest AND t.id = p.id;
}
teardown { RESET maintenance_work_mem; }

permutation take_snapshot change change_again vacuum_full read note_places end follow_links
permutation take_snapshot change change_again cluster_by_sort read note_places end follow_links
permutation take_snapshot change change_again cluster_by_scan read note_places end follow_links

# The open links do not fit in memory.
permutation take_snapshot change change_again little_memory vacuum_full read note_places end follow_links
permutation take_snapshot change change_again little_memory cluster_by_sort read note_places end follow_links

permutation take_snapshot change vacuum_full update_updated end
permutation take_snapshot change vacuum_full update_deleted end
