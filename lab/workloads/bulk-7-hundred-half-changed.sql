-- about: hundred tiny fields, half changed
-- transactions: 1
-- rows: 20000
-- checkpoint: no
-- target: 180
\ir tables/hundred-integers.sql
-- run
UPDATE t SET
  c1 = c1 + 1, c3 = c3 + 1, c5 = c5 + 1, c7 = c7 + 1, c9 = c9 + 1, c11 = c11 + 1,
  c13 = c13 + 1, c15 = c15 + 1, c17 = c17 + 1, c19 = c19 + 1, c21 = c21 + 1, c23 = c23 + 1,
  c25 = c25 + 1, c27 = c27 + 1, c29 = c29 + 1, c31 = c31 + 1, c33 = c33 + 1, c35 = c35 + 1,
  c37 = c37 + 1, c39 = c39 + 1, c41 = c41 + 1, c43 = c43 + 1, c45 = c45 + 1, c47 = c47 + 1,
  c49 = c49 + 1, c51 = c51 + 1, c53 = c53 + 1, c55 = c55 + 1, c57 = c57 + 1, c59 = c59 + 1,
  c61 = c61 + 1, c63 = c63 + 1, c65 = c65 + 1, c67 = c67 + 1, c69 = c69 + 1, c71 = c71 + 1,
  c73 = c73 + 1, c75 = c75 + 1, c77 = c77 + 1, c79 = c79 + 1, c81 = c81 + 1, c83 = c83 + 1,
  c85 = c85 + 1, c87 = c87 + 1, c89 = c89 + 1, c91 = c91 + 1, c93 = c93 + 1, c95 = c95 + 1,
  c97 = c97 + 1, c99 = c99 + 1;
