\echo Use "CREATE EXTENSION wal_delta" to load this file. \quit

CREATE FUNCTION wal_delta_handler(internal) RETURNS table_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;
COMMENT ON FUNCTION wal_delta_handler(internal) IS 'handler of the wal_delta access method';

CREATE ACCESS METHOD wal_delta TYPE TABLE HANDLER wal_delta_handler;
COMMENT ON ACCESS METHOD wal_delta IS 'table access method that logs only what changed';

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
