-- about: as oltp-orders-cold, but a changed column is indexed, so every update writes to the indexes
-- transactions: 2000
-- rows: 40000
-- target: 1150
\ir tables/orders.sql
CREATE INDEX ON orders (updated_at);
-- run
\set id random(1, :rows)
\set at random(100000, 200000)
UPDATE orders SET status = status + 1, updated_at = moment(:at), version = version + 1 WHERE id = :id;
