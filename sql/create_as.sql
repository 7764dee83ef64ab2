-- CREATE TABLE AS and materialized views store each kind of value as heap does.
\pset tuples_only on
\pset format unaligned
CREATE SCHEMA create_as;
SET search_path = create_as, public;

CREATE TABLE source (id int, short text, compressed text, external text) USING heap;
ALTER TABLE source ALTER external SET STORAGE external;
INSERT INTO source VALUES (1, 'short', repeat('a', 5000), repeat('b', 5000));
CREATE TYPE pair AS (a int, b text);
CREATE FUNCTION expanded(n int) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
  result int[] := '{}';
BEGIN
  result[1] := n;
  RETURN result;
END $$;

-- Counts the rows, and those whose values or stored sizes differ between the two methods.
CREATE FUNCTION compare(kind text, columns text, OUT rows bigint, OUT different bigint) LANGUAGE plpgsql AS $$
DECLARE
  make text := 'CREATE %s %I USING %s AS SELECT %s FROM generate_series(0, 299) n, source OFFSET 0';
BEGIN
  EXECUTE format(make, kind, 'twin', 'heap', columns);
  EXECUTE format(make, kind, 'delta', 'wal_delta', columns);
  SELECT count(*) INTO rows FROM delta;
  SELECT count(*) + (SELECT count(*) FROM wal_delta_verify('delta')) INTO different FROM (
    SELECT twin::text, pg_column_size(twin) FROM twin
    EXCEPT ALL SELECT delta::text, pg_column_size(delta) FROM delta
  ) lost;
  EXECUTE format('DROP %s twin, delta', kind);
END $$;

SELECT name, compare('TABLE', columns), compare('MATERIALIZED VIEW', columns) FROM (VALUES
  ('no columns', ''),
  ('by value', 'n > 9 AS a, -n::int2 AS b, n < 9 AS c, -n AS d, n / 7.0::float4 AS e, -n::int8 AS f'),
  ('fixed length', $$n > 9 AS a, md5(n::text)::uuid AS b, n * interval '1h' AS c, n::text::name AS d,
    '01:02:03:04:05:06:07:08'::macaddr8 AS e, format('(%s,1)', n)::tid AS f$$),
  ('nulls', (SELECT string_agg(format('nullif(n %% %s, 0) AS c%1$s', i), ', ') FROM generate_series(2, 80) i)),
  ('varying length', $$n > 9 AS a, repeat('x', n) AS b, n / 7.0 AS c, ARRAY[n::float8] AS d, (n, 'x')::pair AS e$$),
  ('never packed', $$n > 9 AS a, n::text::int2vector AS b, n::text::tsquery AS c$$),
  ('as stored', 'n, short, compressed'),
  ('out of line', 'n, external'),
  ('expanded', 'n, expanded(n)'),
  ('around the size for toasting', $$repeat('x', 1900 + n) AS a, n$$)
) cases (name, columns);

SET client_min_messages = warning;
DROP SCHEMA create_as CASCADE;
