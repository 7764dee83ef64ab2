//! The SQL functions that report on WAL, tables and the server.

use super::sql_function;
use crate::inspect::{contents, page, records, stats, status, usage};
use crate::pg::sql::function::Value;

sql_function!(wal_delta_usage, |call| call.rows(|rows| usage::list(
    call.optional(0),
    call.optional(1),
    rows
)));

sql_function!(wal_delta_status, |call| call.rows(status::list));

sql_function!(wal_delta_get_stats, |call| call.rows(stats::list));

sql_function!(wal_delta_reset_stats, |call| {
    stats::reset();
    call.result(Value::Void)
});

sql_function!(wal_delta_page, |call| {
    call.result(Value::Jsonb(page::describe(call.required(0, "relation"), call.required(1, "block"))))
});

sql_function!(wal_delta_records, |call| call.rows(|rows| records::list(
    call.optional(0),
    call.optional(1),
    rows
)));

sql_function!(wal_delta_heap_form, |call| call
    .rows(|rows| contents::heap_form(call.required(0, "relation"), rows)));

sql_function!(wal_delta_pgstattuple, |call| call
    .rows(|rows| contents::space(call.required(0, "relation"), rows)));

sql_function!(wal_delta_pgrowlocks, |call| call
    .rows(|rows| contents::row_locks(call.required(0, "relation"), rows)));
