CREATE TABLE t (
  a int, b int
) :storage;
INSERT INTO t SELECT
  i, i
FROM generate_series(1, :rows) i;
