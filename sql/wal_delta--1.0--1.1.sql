\echo Use "ALTER EXTENSION wal_delta UPDATE" to load this file. \quit

CREATE FUNCTION wal_delta_check(relation regclass DEFAULT NULL)
    RETURNS TABLE (name regclass, status text, detail text)
    AS 'MODULE_PATHNAME' LANGUAGE c SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION wal_delta_check(regclass)
    IS 'checks a table or all wal_delta tables, with their indexes, and raises an error if any is damaged';
REVOKE ALL ON FUNCTION wal_delta_check(regclass) FROM PUBLIC;
