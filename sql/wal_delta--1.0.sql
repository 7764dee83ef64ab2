\echo Use "CREATE EXTENSION wal_delta" to load this file. \quit

CREATE FUNCTION wal_delta_handler(internal) RETURNS table_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;
COMMENT ON FUNCTION wal_delta_handler(internal) IS 'handler of the wal_delta access method';

CREATE ACCESS METHOD wal_delta TYPE TABLE HANDLER wal_delta_handler;
COMMENT ON ACCESS METHOD wal_delta IS 'table access method that logs only what changed';

-- The functions that query the catalogs set search_path, and the library relies on that.

CREATE FUNCTION wal_delta_usage(start_lsn pg_lsn DEFAULT NULL, end_lsn pg_lsn DEFAULT NULL)
    RETURNS TABLE (relation regclass, access_method text, percent_of_wal double precision, total_bytes bigint,
                   row_bytes bigint, image_bytes bigint, toast_bytes bigint, index_bytes bigint,
                   estimated_bytes bigint, estimated_index_bytes bigint, note text)
    AS 'MODULE_PATHNAME' LANGUAGE c SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION wal_delta_usage(pg_lsn, pg_lsn)
    IS 'WAL written for each table of this database, and an estimate of it on wal_delta';
REVOKE ALL ON FUNCTION wal_delta_usage(pg_lsn, pg_lsn) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION wal_delta_usage(pg_lsn, pg_lsn) TO pg_read_server_files;

CREATE FUNCTION wal_delta_records(start_lsn pg_lsn DEFAULT NULL, end_lsn pg_lsn DEFAULT NULL) RETURNS SETOF jsonb
    AS 'MODULE_PATHNAME' LANGUAGE c SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION wal_delta_records(pg_lsn, pg_lsn) IS 'the wal_delta records in a range of WAL';
REVOKE ALL ON FUNCTION wal_delta_records(pg_lsn, pg_lsn) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION wal_delta_records(pg_lsn, pg_lsn) TO pg_read_server_files;

CREATE FUNCTION wal_delta_status() RETURNS TABLE (name text, status text, detail text, hint text)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 12 SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION wal_delta_status() IS 'checks of how wal_delta is set up and what needs it, with what to do';
REVOKE ALL ON FUNCTION wal_delta_status() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION wal_delta_status() TO pg_monitor;

CREATE FUNCTION wal_delta_get_stats()
    RETURNS TABLE (category text, name text, count bigint, bytes bigint, description text, stats_reset timestamptz)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 21 PARALLEL SAFE;
COMMENT ON FUNCTION wal_delta_get_stats() IS 'the rows of the wal_delta_stats view';

CREATE VIEW wal_delta_stats AS SELECT * FROM wal_delta_get_stats();
COMMENT ON VIEW wal_delta_stats IS 'what wal_delta has logged, saved and repaired on this server';
GRANT SELECT ON wal_delta_stats TO PUBLIC;

CREATE FUNCTION wal_delta_reset_stats() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION wal_delta_reset_stats() IS 'sets the counts in wal_delta_stats to zero';
REVOKE ALL ON FUNCTION wal_delta_reset_stats() FROM PUBLIC;

CREATE FUNCTION wal_delta_page(relation regclass, block bigint) RETURNS jsonb
    AS 'MODULE_PATHNAME' LANGUAGE c PARALLEL RESTRICTED;
COMMENT ON FUNCTION wal_delta_page(regclass, bigint) IS 'the header, line pointers and rows of one page';
REVOKE ALL ON FUNCTION wal_delta_page(regclass, bigint) FROM PUBLIC;

CREATE FUNCTION wal_delta_verify(relation regclass) RETURNS TABLE (block bigint, line integer, message text)
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION wal_delta_verify(regclass) IS 'one row for each fault in a table or its TOAST table';
REVOKE ALL ON FUNCTION wal_delta_verify(regclass) FROM PUBLIC;

CREATE FUNCTION wal_delta_discard(relation regclass, block bigint, line integer DEFAULT NULL) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION wal_delta_discard(regclass, bigint, integer)
    IS 'destroys a damaged row, or a whole page if no line is given; a rollback does not undo it';
REVOKE ALL ON FUNCTION wal_delta_discard(regclass, bigint, integer) FROM PUBLIC;

CREATE FUNCTION wal_delta_warn_unless_preloaded() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
SELECT wal_delta_warn_unless_preloaded();
DROP FUNCTION wal_delta_warn_unless_preloaded();
