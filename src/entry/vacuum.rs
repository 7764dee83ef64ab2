//! The callback of VACUUM.

use crate::maintain::vacuum;
use crate::pg::buffer::Strategy;
use crate::pg::maintain::vacuum::Options;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::sys;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.relation_vacuum = Some(vacuum_table);
}

unsafe extern "C-unwind" fn vacuum_table(
    relation: sys::Relation,
    options: *mut sys::VacuumParams,
    strategy: sys::BufferAccessStrategy,
) {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        vacuum::run(Relation::from_raw(relation), &Options(*options), Strategy::from_raw(strategy));
    });
}
