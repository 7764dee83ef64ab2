-- Logical decoding cannot read the past of a wal_delta table, so none may be a user catalog table.
CREATE TABLE refused (id int) USING wal_delta WITH (user_catalog_table);
CREATE MATERIALIZED VIEW refused USING wal_delta WITH (user_catalog_table = on) AS SELECT 1 WITH NO DATA;

CREATE TABLE plain (id int) USING wal_delta WITH (user_catalog_table = off);
ALTER TABLE plain SET (fillfactor = 90, user_catalog_table = on);
SELECT reloptions FROM pg_class WHERE oid = 'plain'::regclass;

-- Heap tables are left alone until they are converted.
CREATE TABLE catalog (id int) USING heap WITH (user_catalog_table);
ALTER TABLE catalog SET (fillfactor = 90);
ALTER TABLE catalog SET ACCESS METHOD wal_delta;
ALTER TABLE catalog RESET (user_catalog_table), SET ACCESS METHOD wal_delta;
INSERT INTO catalog VALUES (1) RETURNING id;

DROP TABLE plain, catalog;
