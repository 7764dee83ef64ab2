-- about: hundred tiny fields, half nulled
-- transactions: 1
-- rows: 20000
-- checkpoint: no
-- target: 200
\ir tables/hundred-integers.sql
-- run
UPDATE t SET
  c1 = NULL, c3 = NULL, c5 = NULL, c7 = NULL, c9 = NULL, c11 = NULL,
  c13 = NULL, c15 = NULL, c17 = NULL, c19 = NULL, c21 = NULL, c23 = NULL,
  c25 = NULL, c27 = NULL, c29 = NULL, c31 = NULL, c33 = NULL, c35 = NULL,
  c37 = NULL, c39 = NULL, c41 = NULL, c43 = NULL, c45 = NULL, c47 = NULL,
  c49 = NULL, c51 = NULL, c53 = NULL, c55 = NULL, c57 = NULL, c59 = NULL,
  c61 = NULL, c63 = NULL, c65 = NULL, c67 = NULL, c69 = NULL, c71 = NULL,
  c73 = NULL, c75 = NULL, c77 = NULL, c79 = NULL, c81 = NULL, c83 = NULL,
  c85 = NULL, c87 = NULL, c89 = NULL, c91 = NULL, c93 = NULL, c95 = NULL,
  c97 = NULL, c99 = NULL;
