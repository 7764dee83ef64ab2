# Asking for a version that a committed update has ended. The expected output is heap's.

setup {
    CREATE TABLE seat (id int PRIMARY KEY, price int) USING wal_delta;
    INSERT INTO seat VALUES (1, 10), (2, 20);
}
teardown { DROP TABLE seat; }

session holder
setup { BEGIN; }
step holder_key_share { SELECT * FROM seat WHERE id = 1 FOR KEY SHARE; }
step holder_lock { SELECT * FROM seat WHERE id = 1 FOR UPDATE; }
step holder_reprice { SAVEPOINT s; UPDATE seat SET price = 11 WHERE id = 1; }
step holder_commit { COMMIT; }

session other
step other_reprice { UPDATE seat SET price = 12 WHERE id = 1; }
step other_key_share { SELECT * FROM seat WHERE id = 1 FOR KEY SHARE; }

session late
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM seat; }
step late_skip { SELECT * FROM seat ORDER BY id FOR UPDATE SKIP LOCKED; }
step late_nowait { SELECT * FROM seat WHERE id = 1 FOR UPDATE NOWAIT; }
step late_delete { DELETE FROM seat WHERE id = 1; }
step late_key_share { SELECT * FROM seat WHERE id = 1 FOR KEY SHARE; }
teardown { ROLLBACK; }

# While a locker outlives the update, the version counts as locked before it counts as updated.
permutation holder_key_share other_reprice late_skip late_nowait holder_commit
permutation holder_key_share other_reprice late_delete holder_commit
# An update under FOR UPDATE shuts out key sharers even from a subtransaction, so they get the new version or fail.
permutation holder_lock holder_reprice other_key_share holder_commit late_key_share
# Without that lock they keep the old one.
permutation holder_reprice other_key_share holder_commit late_key_share
