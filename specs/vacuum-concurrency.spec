# VACUUM beside pins, old snapshots and row locks: it waits for none, and takes nothing that they need.

setup
{
    CREATE TABLE swept (id int PRIMARY KEY, value int) USING wal_delta
        WITH (autovacuum_enabled = off, vacuum_truncate = off);
    INSERT INTO swept SELECT id, 0 FROM generate_series(1, 4) id;
}
teardown { DROP TABLE swept; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM swept; }
step pin { BEGIN; DECLARE c CURSOR FOR SELECT * FROM swept WHERE ctid > '(0,0)'; FETCH c; }
step fetch { FETCH ALL c; }
step rows { SELECT * FROM swept ORDER BY id; }
step keys { SELECT id FROM swept ORDER BY id; }
step share { BEGIN; SELECT id FROM swept WHERE id = 2 FOR KEY SHARE; }
step end { COMMIT; }

session writer
step begin { BEGIN; }
step change { UPDATE swept SET value = value + 1 WHERE id = 2; DELETE FROM swept WHERE id = 3; }
step add { INSERT INTO swept VALUES (5, 5); }
step remove { DELETE FROM swept WHERE id = 2; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session sweeper
step vacuum { VACUUM (INDEX_CLEANUP on) swept; }
step freeze { VACUUM FREEZE swept; }
step state
{
    SELECT reltuples, relallvisible, (SELECT count(*) FROM wal_delta_verify(oid)) AS faults
    FROM pg_class WHERE relname = 'swept';
}

# A pinned page is counted and not pruned.
permutation change pin add vacuum state fetch end

# An old snapshot keeps its versions and does not see new ones, in an index-only scan too.
permutation snapshot change add freeze state rows keys end rows

# Changes in progress survive, whichever way they end.
permutation begin change add freeze state commit freeze rows
permutation begin change add freeze state rollback freeze rows

# A lock that shares a multixact with an update still holds after freezing.
permutation share change freeze remove end rows
