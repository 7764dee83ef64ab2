//! Converting tables in place.

use super::sql_function;
use crate::convert;
use crate::pg::sql::procedure::Procedure;

sql_function!(wal_delta_convert, |call| {
    let (table, method) = (call.required(0, "relation"), call.required::<Vec<u8>>(1, "access_method"));
    // SAFETY: this is the procedure's own call.
    unsafe {
        Procedure::run(call.as_ptr(), convert::NAME, |procedure| convert::run(procedure, table, &method))
    };
    0.into()
});
