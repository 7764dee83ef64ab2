# Index builds among writers and older snapshots.

setup
{
    CREATE EXTENSION IF NOT EXISTS amcheck;
    CREATE TABLE t (id int, n int, note text) USING wal_delta WITH (fillfactor = 50, autovacuum_enabled = off);
    INSERT INTO t SELECT g, g FROM generate_series(1, 300) g;
    -- Holds a build up at one row, for as long as the gate is shut.
    CREATE FUNCTION gated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF n = 150 THEN
            PERFORM pg_advisory_lock_shared(7301), pg_advisory_unlock_shared(7301);
        END IF;
        RETURN n;
    END $$;
}

teardown
{
    DROP TABLE t;
    DROP FUNCTION gated;
}

session writer
setup { SET enable_seqscan = off; }
step shut_gate { SELECT pg_advisory_lock(7301); }
step open_gate { SELECT pg_advisory_unlock(7301); }
step begin { BEGIN; }
step change
{
    UPDATE t SET n = -n WHERE id IN (1, 299);
    UPDATE t SET note = 'again' WHERE id IN (1, 2);
    DELETE FROM t WHERE id = 3;
    INSERT INTO t VALUES (301, -301);
}
step delete { DELETE FROM t WHERE id = 3; }
step duplicate { INSERT INTO t VALUES (301, 1); }
step append { INSERT INTO t SELECT g, g FROM generate_series(301, 900) g; }
step commit { COMMIT; }
step progress { SELECT phase, blocks_done, blocks_total FROM pg_stat_progress_create_index WHERE relid = 't'::regclass; }

session builder
setup { SET enable_seqscan = off; }
step build { CREATE UNIQUE INDEX t_n ON t (gated(n)); }
step build_on_id { CREATE INDEX t_id ON t (id); }
step build_concurrently { CREATE UNIQUE INDEX CONCURRENTLY t_n ON t (gated(n)); }
step build_brin { CREATE INDEX t_brin ON t USING brin (n) WITH (pages_per_range = 1); }
step summarize { SELECT brin_summarize_new_values('t_brin'); }
step count_appended { SELECT count(*) FROM t WHERE n > 300; }
step check
{
    SELECT bt_index_parent_check('t_n', heapallindexed => true);
    SELECT id, n, note FROM t WHERE gated(n) < 5 ORDER BY id;
}

session reader
setup { SET enable_seqscan = off; }
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS taken; }
step read_by_n { SELECT id, n FROM t WHERE gated(n) < 5 ORDER BY id; COMMIT; }
step read_by_id { SELECT id, n FROM t WHERE id < 5 ORDER BY id; COMMIT; }

# Validation adds what was written during the first scan, and finds the duplicates among it.
permutation shut_gate build_concurrently progress change open_gate check
permutation shut_gate build_concurrently duplicate open_gate

# An older snapshot does not use an index that lacks its versions of heap-only chains.
permutation take_snapshot change build read_by_n check

# A deleted row that it still sees has an entry.
permutation take_snapshot delete build_on_id read_by_id

# A summary covers rows that were not committed when it was made.
permutation build_brin begin append summarize commit count_appended
