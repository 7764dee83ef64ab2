//! `wal_delta_convert()`: changing a table's access method without a rewrite. `docs/operations.md` explains it.

mod choice;
pub mod new_tables;
mod pages;
mod patches;
mod progress;
mod switch;

use crate::index::leaving::cover_bare_leaves;
use crate::pg::maintain::checking;
use crate::pg::relation::{OpenTable, method};
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::sql::procedure::Procedure;
use crate::pg::sys;
use crate::pg::xact::table_locks::MaintenanceLock;
use crate::wal::leaving::Leaving;
use choice::Target;
use progress::Progress;

pub const NAME: &str = "wal_delta_convert()";

/// The conversion of one table, which is locked against maintenance together with its TOAST table.
struct Conversion<'a> {
    procedure: &'a mut Procedure,
    progress: Progress,
    table: sys::Oid,
    toast: Option<sys::Oid>,
}

pub fn run(procedure: &mut Procedure, named: sys::Oid, method: &[u8]) {
    let (target, tables) = procedure.step(|| {
        checking::require_writable(c"wal_delta_convert()");
        let target = Target::named(method);
        (target, choice::tables(named, target))
    });
    for table in tables {
        convert(procedure, table, target);
    }
}

fn convert(procedure: &mut Procedure, table: sys::Oid, target: Target) {
    let _lock = procedure.step(|| MaintenanceLock::take(table));
    // The table may have changed while this waited.
    let Some((toast, has_rows, progress, advice)) = procedure.step(|| {
        let open = OpenTable::try_open(table, MaintenanceLock::MODE)?;
        let relation = open.relation();
        let has_rows = relation.kind() != sys::RELKIND_PARTITIONED_TABLE;
        choice::needs_converting(relation, target).then(|| {
            (relation.toast_table(), has_rows, Progress::new(relation), choice::advice(relation, target))
        })
    }) else {
        return;
    };
    if !has_rows {
        return procedure.step(|| switch::partitioned(table, target));
    }
    let _toast_lock = toast.map(|toast| procedure.step(|| MaintenanceLock::take(toast)));
    let mut conversion = Conversion { procedure, progress, table, toast };
    let _leaving = (target.method == method::HEAP).then(|| conversion.make_fit_for_heap());
    conversion.switch(target);
    advice.into_iter().for_each(|advice| advice.emit(Level::Notice));
}

impl Conversion<'_> {
    fn relations(&self) -> Vec<sys::Oid> {
        [self.table].into_iter().chain(self.toast).collect()
    }

    /// Each step leaves a sound wal_delta table. It stays fit for heap while the result lasts.
    fn make_fit_for_heap(&mut self) -> Leaving {
        let relations = self.relations();
        let leaving = Leaving::mark(&relations);
        pause("convert_leaving");
        if let Some(toast) = self.toast {
            self.remove_patches(toast);
        }
        pause("convert_patches_removed");
        for relation in relations {
            self.release_pages(relation);
            self.procedure.step(|| cover_bare_leaves(open(relation).relation()));
        }
        pause("convert_pages_released");
        leaving
    }
}

fn open(relation: sys::Oid) -> OpenTable {
    OpenTable::open(relation, MaintenanceLock::MODE)
}

fn notice(message: String) -> Report {
    Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message)
}

#[cfg(feature = "pg_test")]
use crate::pg::runtime::pause::point as pause;
#[cfg(not(feature = "pg_test"))]
fn pause(_: &str) {}
