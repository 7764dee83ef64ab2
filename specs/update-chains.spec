# Following a row through versions on several pages, and through another partition.

setup {
    CREATE TABLE account (id int PRIMARY KEY, balance int, filler char(1500)) PARTITION BY LIST (id);
    CREATE TABLE account_1 PARTITION OF account FOR VALUES IN (1) USING wal_delta;
    CREATE TABLE account_2 PARTITION OF account FOR VALUES IN (2) USING wal_delta;
    INSERT INTO account VALUES (1, 100, '');
}
teardown { DROP TABLE account; }

session writer
setup { BEGIN; }
step many_updates { DO $$ BEGIN FOR i IN 1..12 LOOP UPDATE account SET balance = balance + 1; END LOOP; END $$; }
step remove { DELETE FROM account; }
step move { UPDATE account SET id = 2; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session follower
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT balance FROM account; }
step begin { BEGIN; }
step double { UPDATE account SET balance = balance * 2 RETURNING balance; }
step double_if_100 { UPDATE account SET balance = balance * 2 WHERE balance = 100 RETURNING balance; }
step upsert { INSERT INTO account VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET balance = -account.balance RETURNING balance; }
step key_share { SELECT balance FROM account FOR KEY SHARE; }
step finish { COMMIT; }

permutation many_updates double commit
permutation many_updates double rollback
permutation many_updates double_if_100 commit
permutation many_updates remove double commit
permutation many_updates upsert commit
permutation many_updates remove upsert commit
permutation many_updates move double commit
permutation repeatable many_updates double commit finish
# The lock reaches the newest version, so its own writer cannot delete that.
permutation many_updates begin key_share remove finish commit
permutation repeatable many_updates remove commit key_share finish
