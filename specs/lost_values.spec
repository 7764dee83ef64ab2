# A version can look recently dead after its large value is gone: a transaction with an earlier ID has
# deleted its successor, which shared the value. Index builds and rewrites must not try to read it.

setup
{
    CREATE TABLE t (id int, n int, body text) USING wal_delta WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off);
    CREATE INDEX t_n ON t (n);
    INSERT INTO t SELECT id, 0, string_agg(md5(id || '.' || i), '') FROM generate_series(1, 2) id, generate_series(1, 200) i GROUP BY id;
}

teardown { DROP TABLE t; }

session early
step early_begins { BEGIN; SELECT pg_current_xact_id() IS NOT NULL AS has_id; }
step early_deletes { DELETE FROM t WHERE id = 1; COMMIT; }

session middle
step middle_begins { BEGIN; SELECT pg_current_xact_id() IS NOT NULL AS has_id; }
teardown { COMMIT; }

session late
step share_value { UPDATE t SET n = 1 WHERE id = 1; }
step patch_value { UPDATE t SET n = 1, body = body || '!' WHERE id = 1; }
step vacuum { VACUUM t; }
step build { CREATE INDEX t_digest ON t (md5(body)); }
step cluster { CLUSTER t USING t_digest; }
step vacuum_full { VACUUM FULL t; }
step read { SELECT id, length(body) FROM t; }

permutation early_begins middle_begins share_value early_deletes vacuum build cluster read
permutation early_begins middle_begins patch_value early_deletes vacuum build cluster read
permutation early_begins middle_begins patch_value early_deletes vacuum vacuum_full read
