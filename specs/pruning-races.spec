# Pruning and vacuum beside old snapshots, pinned pages and waiting writers.

setup {
    CREATE TABLE counter (id int PRIMARY KEY, n int, filler char(1500)) USING wal_delta WITH (autovacuum_enabled = off);
    INSERT INTO counter SELECT i, 0, i FROM generate_series(1, 3) i;
    CREATE PROCEDURE churn() LANGUAGE plpgsql AS $$
    BEGIN
        FOR i IN 1..30 LOOP
            UPDATE counter SET n = n + 1, filler = n WHERE id = 2;
            COMMIT;
        END LOOP;
    END $$;
}
teardown { DROP TABLE counter; DROP PROCEDURE churn; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS taken; }
step open { BEGIN; SET LOCAL enable_seqscan = on; DECLARE c CURSOR FOR SELECT id, n, filler::text FROM counter; FETCH c; }
step fetch { FETCH ALL FROM c; }
step by_index { SELECT n, filler::text FROM counter WHERE id = 2; }
step add_100 { UPDATE counter SET n = n + 100 WHERE id = 2 RETURNING n; }
step end { COMMIT; }

session writer
step churn { CALL churn(); }
step start_update { BEGIN; UPDATE counter SET n = -1 WHERE id = 2; }
step abort { ROLLBACK; }
step add_row { INSERT INTO counter VALUES (4, 4, '4'); }

session cleaner
step vacuum { VACUUM (TRUNCATE off) counter; }
step contents { SELECT id, n FROM counter ORDER BY id; }
step pages { SELECT pg_relation_size('counter') / 8192 AS pages; }

# With nobody looking, pruning alone keeps the row on its page.
permutation churn pages by_index
permutation snapshot churn vacuum by_index end vacuum by_index
permutation open churn vacuum fetch end vacuum contents
# A failed update leaves a link to a line that another row then takes.
permutation start_update abort vacuum add_row by_index add_100 vacuum contents
permutation churn start_update add_100 vacuum abort vacuum contents
