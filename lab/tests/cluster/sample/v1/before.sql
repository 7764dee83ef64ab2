-- The rows in the stored files. The test runs this on heap, to learn what they must be.
CREATE FUNCTION insert_rival(id int) RETURNS void LANGUAGE sql AS $$ INSERT INTO sample VALUES (id, 0, 'rival') $$;
-- This index comes first, so a rival gets in after a row is stored and before the unique index has it.
CREATE FUNCTION let_rival_in(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF current_setting('sample.rival', true) = 'waiting' THEN
        PERFORM set_config('sample.rival', 'done', false), insert_rival(id);
    END IF;
    RETURN id;
END $$;
CREATE INDEX ON sample (let_rival_in(id));
CREATE UNIQUE INDEX ON sample (id);
INSERT INTO sample SELECT id, 0, rpad(md5(id::text), 60 + id % 50) FROM generate_series(1, 150) id;
UPDATE sample SET document = (SELECT string_agg(md5(id || '.' || n), '') FROM generate_series(1, 130) n)
WHERE id <= 3;
UPDATE sample SET document = overlay(document PLACING 'a stored patch' FROM 1000) WHERE id = 1;
DELETE FROM sample WHERE id % 17 = 0;
VACUUM (FREEZE, TRUNCATE off) sample;
