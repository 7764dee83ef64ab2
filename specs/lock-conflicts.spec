# Who waits for whom, and in which order they are served.

setup {
    CREATE TABLE seat (id int PRIMARY KEY, price int) USING wal_delta;
    INSERT INTO seat VALUES (1, 10), (2, 20);
}
teardown { DROP TABLE seat; }

session first
setup { BEGIN; }
step first_key_share { SELECT * FROM seat WHERE id = 1 FOR KEY SHARE; }
step first_share { SELECT * FROM seat WHERE id = 1 FOR SHARE; }
step first_reprice { UPDATE seat SET price = price + 1 WHERE id = 1 RETURNING *; }
step first_savepoint { SAVEPOINT s; }
step first_lock { SELECT * FROM seat WHERE id = 1 FOR UPDATE; }
step first_undo { ROLLBACK TO s; }
step first_commit { COMMIT; }

session second
setup { BEGIN; }
step second_share { SELECT * FROM seat WHERE id = 1 FOR SHARE; }
step second_reprice { UPDATE seat SET price = price * 2 WHERE id = 1 RETURNING *; }
step second_renumber { UPDATE seat SET id = 3 WHERE id = 1 RETURNING *; }
step second_delete { DELETE FROM seat WHERE id = 1 RETURNING *; }
step second_commit { COMMIT; }

session third
step third_share { SELECT * FROM seat WHERE id = 1 FOR SHARE; }
step third_delete { DELETE FROM seat WHERE id = 1 RETURNING *; }
step third_nowait { SELECT * FROM seat WHERE id = 1 FOR NO KEY UPDATE NOWAIT; }
step third_skip { SELECT * FROM seat ORDER BY id FOR UPDATE SKIP LOCKED; }

# A key-share lock lets the price change, but not the key.
permutation first_key_share second_reprice second_renumber first_commit second_commit
# The lock passes to the new version.
permutation first_key_share second_reprice second_commit third_delete first_commit
# A writer waits for every sharer.
permutation first_share second_share third_nowait third_skip third_delete first_commit second_commit
# A sharer that upgrades does not queue behind a writer that waits for it.
permutation first_share second_delete first_reprice first_commit second_commit
# Waiters are served in order.
permutation first_lock second_reprice third_share first_commit second_commit
# Rolling back a savepoint gives up the stronger lock and keeps the weaker.
permutation first_key_share first_savepoint first_lock second_reprice first_undo second_commit third_delete first_commit
