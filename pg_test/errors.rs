//! An error that passes through this library's frames keeps all its fields.

use pgrx::{Spi, pg_test};

#[pg_test]
fn an_error_in_an_index_build_keeps_its_fields() {
    Spi::run(
        "CREATE TABLE t USING wal_delta AS SELECT 1 AS n;
         CREATE FUNCTION refuse(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN RAISE SQLSTATE 'WD123' USING CONSTRAINT = 'c', TABLE = 't'; END $$;
         CREATE FUNCTION attempt() RETURNS text LANGUAGE plpgsql AS $$
         DECLARE rule text; relation text; context text;
         BEGIN
             CREATE INDEX ON t (refuse(n));
         EXCEPTION WHEN OTHERS THEN
             GET STACKED DIAGNOSTICS rule = CONSTRAINT_NAME, relation = TABLE_NAME, context = PG_EXCEPTION_CONTEXT;
             RETURN concat_ws(' ', SQLSTATE, rule, relation, context LIKE '%refuse(integer)%');
         END $$",
    )
    .unwrap();
    assert_eq!(Spi::get_one::<String>("SELECT attempt()").unwrap().unwrap(), "WD123 c t t");
}
