-- about: an ORM writes back an unchanged 33 kB jsonb with a new timestamp
-- transactions: 1000
-- rows: 50
-- target: 200
\ir tables/large-documents.sql
-- run
\set id random(1, :rows)
\set at random(100000, 200000)
UPDATE docs SET updated_at = moment(:at), body = body::text::jsonb WHERE id = :id;
