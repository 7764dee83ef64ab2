-- about: as bulk-9, but just after a checkpoint, so that no row is fresh
-- transactions: 1
-- rows: 20000
-- target: 680
CREATE TABLE t (
  c1 int, c2 int, c3 int, c4 int, c5 int, c6 int, c7 int, c8 int,
  c9 int, b text
) :storage;
INSERT INTO t SELECT
  i * 1, i * 2, i * 3, i * 4, i * 5, i * 6, i * 7, i * 8, i * 9, left(words(i, 100), 512)
FROM generate_series(1, :rows) i;
-- run
UPDATE t SET
  c1 = c1 + 1, c2 = c2 + 1, c3 = c3 + 1, c4 = c4 + 1, c5 = c5 + 1, c6 = c6 + 1,
  c7 = c7 + 1, c8 = c8 + 1, c9 = c9 + 1;
