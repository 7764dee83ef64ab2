-- about: as oltp-orders-cold, with wal_level = logical and REPLICA IDENTITY FULL
-- transactions: 2000
-- rows: 40000
-- wal_level: logical
-- target: 560
\ir tables/orders.sql
ALTER TABLE orders REPLICA IDENTITY FULL;
-- run
\set id random(1, :rows)
\set at random(100000, 200000)
UPDATE orders SET status = status + 1, updated_at = moment(:at), version = version + 1 WHERE id = :id;
