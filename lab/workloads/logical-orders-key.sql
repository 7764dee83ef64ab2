-- about: as oltp-orders-hot, with wal_level = logical and the default replica identity
-- transactions: 10000
-- rows: 500
-- wal_level: logical
-- target: 550
\ir tables/orders.sql
-- run
\set id random(1, :rows)
\set at random(100000, 200000)
UPDATE orders SET status = status + 1, updated_at = moment(:at), version = version + 1 WHERE id = :id;
