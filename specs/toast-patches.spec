# Old snapshots and concurrent writers of a value that is stored as a patch.

setup
{
  CREATE FUNCTION noise(seed int) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(md5(seed || '/' || i), '') FROM generate_series(1, 400) i
  $$;
  CREATE TABLE docs (id int PRIMARY KEY, body text) USING wal_delta WITH (autovacuum_enabled = off);
  INSERT INTO docs VALUES (1, noise(1));
  UPDATE docs SET body = body || 'a';
  CREATE VIEW summary AS
    SELECT (SELECT seed FROM generate_series(1, 2) seed WHERE starts_with(body, noise(seed))) AS base,
           substr(body, 12801) AS edits
    FROM docs;
  CREATE FUNCTION stored_values() RETURNS SETOF bigint LANGUAGE plpgsql AS $$
  BEGIN
    RETURN QUERY EXECUTE format('SELECT count(DISTINCT chunk_id) FROM %s',
                                (SELECT reltoastrelid::regclass FROM pg_class WHERE oid = 'docs'::regclass));
  END $$;
}

teardown
{
  DROP VIEW summary;
  DROP TABLE docs;
  DROP FUNCTION noise, stored_values;
}

session first
step begin    { BEGIN; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE summary; }
step read     { TABLE summary; }
step edit     { UPDATE docs SET body = body || 'b'; }
step renew    { UPDATE docs SET body = noise(2); }
step commit   { COMMIT; }
step rollback { ROLLBACK; }

session second
step edit2    { UPDATE docs SET body = body || 'c'; }
step renew2   { UPDATE docs SET body = noise(2); }
step same2    { UPDATE docs SET body = noise(1) || 'a'; }
step delete2  { DELETE FROM docs; }
step vacuum   { VACUUM docs; }
step result   { SELECT *, stored_values() FROM (VALUES (1)) one (n) LEFT JOIN summary ON true; }

# An old snapshot keeps its patch and its base.
permutation snapshot edit2 renew2 edit2 vacuum read commit vacuum result
permutation snapshot delete2 vacuum read commit vacuum result

# A waiting writer builds on whichever version wins.
permutation begin edit edit2 commit result
permutation begin edit edit2 rollback vacuum result
permutation begin renew edit2 commit vacuum result
permutation begin renew edit2 rollback vacuum result
permutation begin edit delete2 commit result

# A value that equals the old version's is compared again with the version that it replaces.
permutation begin renew same2 commit vacuum result
permutation begin renew same2 rollback vacuum result
