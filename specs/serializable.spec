# Write skew is caught through each way of reading.

setup {
    CREATE TABLE duty (id int PRIMARY KEY, on_call bool) USING wal_delta;
    INSERT INTO duty VALUES (1, true), (2, true);
}
teardown { DROP TABLE duty; }

session one
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_bitmapscan = off; }
step one_scans { SELECT count(*) FROM duty WHERE on_call; }
step one_looks_up { SELECT on_call FROM duty WHERE id = 2; }
step one_leaves { UPDATE duty SET on_call = false WHERE id = 1; }
step one_commits { COMMIT; }

session two
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = off; }
step two_uses_bitmap { SELECT on_call FROM duty WHERE id = 1; }
step two_leaves { UPDATE duty SET on_call = false WHERE id = 2; }
step two_deletes { DELETE FROM duty WHERE id = 2; }
step two_inserts { INSERT INTO duty VALUES (3, true); }
step two_commits { COMMIT; }

permutation one_looks_up two_uses_bitmap one_leaves two_leaves one_commits two_commits
permutation one_leaves two_deletes one_looks_up two_uses_bitmap one_commits two_commits
permutation one_scans two_uses_bitmap one_leaves two_inserts one_commits two_commits
permutation one_leaves two_inserts one_scans two_uses_bitmap one_commits two_commits
# Rows that the other has not read are no conflict.
permutation one_leaves two_leaves one_commits two_commits
