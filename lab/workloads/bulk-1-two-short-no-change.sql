-- about: two short fields, no change
-- transactions: 1
-- rows: 100000
-- checkpoint: no
-- target: 74
\ir tables/two-integers.sql
-- run
UPDATE t SET
  a = a;
