# A variable holds only a pointer to a large value, and outlives the subtransaction that filled it, whose lock
# does not. Other sessions can then rewrite the table, and the pointer must still give its value.

setup
{
  CREATE FUNCTION prose() RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(repeat(md5(i::text), 2), '') FROM generate_series(1, 600) i
  $$;
  CREATE TABLE delta (id int, n int, body text) USING wal_delta WITH (autovacuum_enabled = off);
  CREATE TABLE twin (LIKE delta) USING heap;
  INSERT INTO delta VALUES (1, 0, prose());
  INSERT INTO twin VALUES (1, 0, prose());
  UPDATE delta SET body = 'edited ' || body;
  UPDATE twin SET body = 'edited ' || body;
  -- This one is stored uncompressed, and a rewrite compresses it.
  ALTER TABLE delta ALTER body SET STORAGE external;
  INSERT INTO delta VALUES (2, 0, 'edited ' || prose());
  ALTER TABLE delta ALTER body SET STORAGE extended;

  CREATE FUNCTION hold(owner text, id int, OUT slice bool, OUT whole bool) LANGUAGE plpgsql AS $$
  DECLARE
    held text;
  BEGIN
    BEGIN
      EXECUTE format('SELECT body FROM %I WHERE id = %s', owner, id) INTO held;
      RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
      PERFORM pg_advisory_xact_lock(1);
    END;
    slice := substr(held, 1, 100) = left('edited ' || prose(), 100);
    whole := held = 'edited ' || prose();
  END $$;
}

teardown
{
  DROP TABLE delta, twin;
  DROP FUNCTION prose, hold;
}

session holder
step hold_on_heap      { SELECT * FROM hold('twin', 1); }
step hold_patched      { SELECT * FROM hold('delta', 1); }
step hold_uncompressed { SELECT * FROM hold('delta', 2); }

session rewriter
setup        { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step share   { UPDATE delta SET n = n + 1; }
step edit    { UPDATE delta SET body = body || '.'; }
step rewrite { VACUUM FULL delta, twin; }
step vacuum  { VACUUM delta; }
step resume  { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step stored  { SELECT id, pg_column_compression(body), length(md5(body)), (SELECT count(*) FROM wal_delta_verify('delta')) AS faults
               FROM delta ORDER BY id; }

permutation hold_on_heap rewrite rewrite resume
permutation hold_patched rewrite rewrite vacuum resume
permutation hold_patched edit rewrite vacuum resume
permutation hold_uncompressed share rewrite vacuum resume vacuum stored
