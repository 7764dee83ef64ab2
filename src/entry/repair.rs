//! The SQL functions that find damage and discard it.

use super::sql_function;
use crate::inspect::{check, discard, verify};
use crate::pg::sql::function::Value;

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
