-- about: 380 B rows, each updated about twenty times since the checkpoint
-- transactions: 10000
-- rows: 500
-- target: 180
\ir tables/orders.sql
-- run
\set id random(1, :rows)
\set at random(100000, 200000)
UPDATE orders SET status = status + 1, updated_at = moment(:at), version = version + 1 WHERE id = :id;
