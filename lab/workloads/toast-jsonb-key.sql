-- about: one key of a 33 kB jsonb is set, about twenty times per row
-- transactions: 1000
-- rows: 50
-- target: 900
\ir tables/large-documents.sql
-- run
\set id random(1, :rows)
\set key random(1, 800)
\set at random(100000, 200000)
UPDATE docs SET updated_at = moment(:at), body = jsonb_set(body, ARRAY['field_' || :key], to_jsonb(words(:at, 3))) WHERE id = :id;
