-- The rows in the stored files. The test runs this on heap, to learn what they must be.
-- Rows 1 to 4 fit when compressed, and version 1.0 moved their values out: 1 and 2 as patches, 3 and 4 plain.
-- The values of 5 and 6 belong out of line: one is a patch, and the other does not compress.
INSERT INTO sample SELECT id, 0, NULL, string_agg(repeat(md5(id || '.' || n), 10), '')
FROM generate_series(1, 5) id, generate_series(1, 35 + id / 5 * 50) n GROUP BY id;
INSERT INTO sample SELECT 6, 0, NULL, string_agg(md5(n::text), '') FROM generate_series(1, 80) n;
CHECKPOINT;
UPDATE sample SET document = 'one ' || document WHERE id <= 5;
CHECKPOINT;
UPDATE sample SET document = 'two ' || document WHERE id <= 4;
CHECKPOINT;
UPDATE sample SET document = 'three ' || document WHERE id <= 2;
VACUUM (FREEZE) sample;
