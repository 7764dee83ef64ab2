CREATE TABLE t (
  c1 int, c2 int, c3 int, c4 int, c5 int, c6 int, c7 int, c8 int,
  c9 int, c10 int, c11 int, c12 int, c13 int, c14 int, c15 int, c16 int,
  c17 int, c18 int, c19 int, c20 int, c21 int, c22 int, c23 int, c24 int,
  c25 int, c26 int, c27 int, c28 int, c29 int, c30 int, c31 int, c32 int,
  c33 int, c34 int, c35 int, c36 int, c37 int, c38 int, c39 int, c40 int,
  c41 int, c42 int, c43 int, c44 int, c45 int, c46 int, c47 int, c48 int,
  c49 int, c50 int, c51 int, c52 int, c53 int, c54 int, c55 int, c56 int,
  c57 int, c58 int, c59 int, c60 int, c61 int, c62 int, c63 int, c64 int,
  c65 int, c66 int, c67 int, c68 int, c69 int, c70 int, c71 int, c72 int,
  c73 int, c74 int, c75 int, c76 int, c77 int, c78 int, c79 int, c80 int,
  c81 int, c82 int, c83 int, c84 int, c85 int, c86 int, c87 int, c88 int,
  c89 int, c90 int, c91 int, c92 int, c93 int, c94 int, c95 int, c96 int,
  c97 int, c98 int, c99 int, c100 int
) :storage;
INSERT INTO t SELECT
  i * 1, i * 2, i * 3, i * 4, i * 5, i * 6, i * 7, i * 8, i * 9, i * 10,
  i * 11, i * 12, i * 13, i * 14, i * 15, i * 16, i * 17, i * 18, i * 19, i * 20,
  i * 21, i * 22, i * 23, i * 24, i * 25, i * 26, i * 27, i * 28, i * 29, i * 30,
  i * 31, i * 32, i * 33, i * 34, i * 35, i * 36, i * 37, i * 38, i * 39, i * 40,
  i * 41, i * 42, i * 43, i * 44, i * 45, i * 46, i * 47, i * 48, i * 49, i * 50,
  i * 51, i * 52, i * 53, i * 54, i * 55, i * 56, i * 57, i * 58, i * 59, i * 60,
  i * 61, i * 62, i * 63, i * 64, i * 65, i * 66, i * 67, i * 68, i * 69, i * 70,
  i * 71, i * 72, i * 73, i * 74, i * 75, i * 76, i * 77, i * 78, i * 79, i * 80,
  i * 81, i * 82, i * 83, i * 84, i * 85, i * 86, i * 87, i * 88, i * 89, i * 90,
  i * 91, i * 92, i * 93, i * 94, i * 95, i * 96, i * 97, i * 98, i * 99, i * 100
FROM generate_series(1, :rows) i;
