-- about: an indexed column takes random values, about one update per index leaf since the checkpoint
-- transactions: 550
-- rows: 200000
CREATE TABLE scores (id int PRIMARY KEY, score int, name text) :storage;
INSERT INTO scores SELECT i, hashint4(i), md5(i::text) FROM generate_series(1, :rows) i;
CREATE INDEX ON scores (score);
-- run
\set id random(1, :rows)
\set score random(-2147483647, 2147483647)
UPDATE scores SET score = :score WHERE id = :id;
