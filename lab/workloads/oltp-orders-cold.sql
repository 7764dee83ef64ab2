-- about: 380 B rows, columns at both ends change, about one update per page since the checkpoint
-- transactions: 2000
-- rows: 40000
-- target: 500
\ir tables/orders.sql
-- run
\set id random(1, :rows)
\set at random(100000, 200000)
UPDATE orders SET status = status + 1, updated_at = moment(:at), version = version + 1 WHERE id = :id;
