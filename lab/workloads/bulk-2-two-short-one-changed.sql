-- about: two short fields, one changed
-- transactions: 1
-- rows: 100000
-- checkpoint: no
-- target: 74
\ir tables/two-integers.sql
-- run
UPDATE t SET
  b = b + 1;
