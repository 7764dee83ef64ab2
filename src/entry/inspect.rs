//! The SQL functions that report on WAL, tables and the server.

use super::sql_function;
use crate::inspect::page;
use crate::pg::function::Value;

sql_function!(wal_delta_page, |call| {
    call.result(Value::Jsonb(page::describe(call.required(0, "relation"), call.required(1, "block"))))
});
