\echo Use "ALTER EXTENSION wal_delta UPDATE" to load this file. \quit

CREATE FUNCTION wal_delta_check(relation regclass DEFAULT NULL)
    RETURNS TABLE (name regclass, status text, detail text)
    AS 'MODULE_PATHNAME' LANGUAGE c SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION wal_delta_check(regclass)
    IS 'checks a table or all wal_delta tables, with their indexes, and raises an error if any is damaged';
REVOKE ALL ON FUNCTION wal_delta_check(regclass) FROM PUBLIC;

-- It commits, so it cannot have a SET clause. It runs no SQL.
CREATE PROCEDURE wal_delta_convert(relation regclass, access_method text DEFAULT 'wal_delta')
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON PROCEDURE wal_delta_convert(regclass, text)
    IS 'converts a table, its partitions or a materialized view to wal_delta or to heap, without a rewrite';

CREATE FUNCTION wal_delta_heap_form(relation regclass)
    RETURNS TABLE (name regclass, pages bigint, heap_form_pages bigint, heap_form_percent double precision)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION wal_delta_heap_form(regclass) IS 'how many pages of a converted table are still in heap form';

CREATE FUNCTION wal_delta_pgstattuple(relation regclass)
    RETURNS TABLE (table_len bigint, tuple_count bigint, tuple_len bigint, tuple_percent double precision,
                   dead_tuple_count bigint, dead_tuple_len bigint, dead_tuple_percent double precision,
                   free_space bigint, free_percent double precision)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION wal_delta_pgstattuple(regclass) IS 'live rows, dead rows and free space, as pgstattuple gives them';
REVOKE ALL ON FUNCTION wal_delta_pgstattuple(regclass) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION wal_delta_pgstattuple(regclass) TO pg_stat_scan_tables;

CREATE FUNCTION wal_delta_pgrowlocks(relation regclass)
    RETURNS TABLE (locked_row tid, locker xid, multi boolean, xids xid[], modes text[], pids integer[])
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION wal_delta_pgrowlocks(regclass) IS 'the locked rows of a table, as pgrowlocks gives them';
