//! The table of callbacks that makes wal_delta an access method.

use super::{files, maintenance, rows, scans, sql_function, toast};
use crate::pg::relation::catalog::ROUTINE;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::shared;
use crate::pg::{raw, sys};
use crate::wal::log::PRELOAD_HINT;

/// Each wal_delta table that is open points to this.
pub fn routine() -> &'static sys::TableAmRoutine {
    let routine = ROUTINE.get().unwrap_or_else(|| {
        let mut routine = sys::TableAmRoutine {
            type_: sys::NodeTag::T_TableAmRoutine,
            slot_callbacks: Some(slot_callbacks),
            parallelscan_estimate: Some(raw::table_block_parallelscan_estimate),
            parallelscan_initialize: Some(raw::table_block_parallelscan_initialize),
            parallelscan_reinitialize: Some(raw::table_block_parallelscan_reinitialize),
            relation_size: Some(raw::table_block_relation_size),
            ..Default::default()
        };
        scans::install(&mut routine);
        rows::install(&mut routine);
        files::install(&mut routine);
        toast::install(&mut routine);
        maintenance::install(&mut routine);
        Box::leak(Box::new(routine))
    });
    ROUTINE.set(Some(routine));
    routine
}

extern "C-unwind" fn slot_callbacks(_: sys::Relation) -> *const sys::TupleTableSlotOps {
    &raw const sys::TTSOpsBufferHeapTuple
}

sql_function!(wal_delta_handler, |_| std::ptr::from_ref(routine()).into());

sql_function!(wal_delta_warn_unless_preloaded, |_| {
    if shared::get().is_none() {
        let message = "wal_delta is not preloaded, so its logged tables can be read but not changed";
        Report::new(Code::ERRCODE_WARNING, message).hint(PRELOAD_HINT).emit(Level::Warning);
    }
    0.into()
});
