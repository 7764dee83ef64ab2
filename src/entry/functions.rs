//! The SQL functions that report on WAL, tables and the server, find damage and discard it, and convert tables.

use super::sql_function;
use crate::convert;
use crate::inspect::{check, contents, discard, page, records, stats, status, usage, verify};
use crate::pg::sql::function::Value;
use crate::pg::sql::procedure::Procedure;

sql_function!(wal_delta_usage, |call| {
    call.rows(|rows| usage::list(call.optional(0), call.optional(1), rows))
});

sql_function!(wal_delta_status, |call| call.rows(status::list));

sql_function!(wal_delta_get_stats, |call| call.rows(stats::list));

sql_function!(wal_delta_reset_stats, |call| {
    stats::reset();
    call.result(Value::Void)
});

sql_function!(wal_delta_page, |call| {
    call.result(Value::Jsonb(page::describe(call.required(0, "relation"), call.required(1, "block"))))
});

sql_function!(wal_delta_records, |call| {
    call.rows(|rows| records::list(call.optional(0), call.optional(1), rows))
});

sql_function!(wal_delta_heap_form, |call| call
    .rows(|rows| contents::heap_form(call.required(0, "relation"), rows)));

sql_function!(wal_delta_pgstattuple, |call| call
    .rows(|rows| contents::space(call.required(0, "relation"), rows)));

sql_function!(wal_delta_pgrowlocks, |call| call
    .rows(|rows| contents::row_locks(call.required(0, "relation"), rows)));

sql_function!(wal_delta_verify, |call| {
    let table = call.required(0, "relation");
    call.rows(|rows| {
        verify::table(table, |block, line, message| {
            let block = block.map_or(Value::Null, |block| Value::Bigint(block.into()));
            rows.add(&[block, line.map_or(Value::Null, |line| Value::Integer(line.into())), message.into()]);
        });
    })
});

sql_function!(wal_delta_check, |call| call.rows(|rows| check::run(call.optional(0), rows)));

sql_function!(wal_delta_discard, |call| {
    let dropped = discard::discard(call.required(0, "relation"), call.required(1, "block"), call.optional(2));
    call.result(dropped.as_str().into())
});

sql_function!(wal_delta_convert, |call| {
    let (table, method) = (call.required(0, "relation"), call.required::<Vec<u8>>(1, "access_method"));
    // SAFETY: this is the procedure's own call.
    unsafe {
        Procedure::run(call.as_ptr(), convert::NAME, |procedure| convert::run(procedure, table, &method))
    };
    0.into()
});
