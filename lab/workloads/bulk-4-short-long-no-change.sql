-- about: one short and one long field, no change
-- transactions: 1
-- rows: 20000
-- checkpoint: no
-- target: 76
CREATE TABLE t (
  a int, b text
) :storage;
INSERT INTO t SELECT
  i, repeat(md5(i::text), 16)
FROM generate_series(1, :rows) i;
-- run
UPDATE t SET
  a = a;
