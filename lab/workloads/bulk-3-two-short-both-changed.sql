-- about: two short fields, both changed
-- transactions: 1
-- rows: 100000
-- checkpoint: no
-- target: 82
\ir tables/two-integers.sql
-- run
UPDATE t SET
  a = a + 1, b = b + 1;
