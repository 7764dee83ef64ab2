//! A table's indexes during vacuum, and the passes over them, by this backend or by workers.

use super::dead_items::DeadItems;
use super::{ClassFigures, Options};
use crate::pg::btree::{takeover, workers};
use crate::pg::buffer::Strategy;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::sys;
use std::ffi::c_int;
use std::ptr;
use storage::ids::{Block, Line};

/// What a pass over the indexes is for.
#[derive(Clone, Copy)]
pub enum Pass {
    /// Removing the entries of the dead items.
    Delete,
    /// Tidying up at the end, given how many rows the table has.
    Cleanup { rows: f64, estimated: bool },
}

/// The pages of an index after vacuum.
pub struct IndexFigures {
    pub(super) name: String,
    pub(super) stats: sys::IndexBulkDeleteResult,
}

/// After an error, the transaction's abort closes the indexes and stops the workers.
pub struct Indexes<'a> {
    table: Relation<'a>,
    list: *mut sys::Relation,
    /// Each index's last result, or null.
    stats: Vec<*mut sys::IndexBulkDeleteResult>,
    parallel: Option<*mut sys::ParallelVacuumState>,
    dead: DeadItems,
}

impl<'a> Indexes<'a> {
    /// Opens the indexes that take new entries. `blocks` bounds the memory for dead items.
    pub fn open(
        table: Relation<'a>,
        options: &Options,
        blocks: Block,
        strategy: Strategy,
        serial: bool,
    ) -> Self {
        let (mode, mut count, mut list) = (sys::RowExclusiveLock as c_int, 0, ptr::null_mut());
        // SAFETY: the table is open, and the results outlive the call.
        unsafe {
            call!(vac_open_indexes(table.as_ptr(), mode, &raw mut count, &raw mut list));
            (0..count as usize).for_each(|at| takeover::index(Relation::from_raw(list.add(at).read())));
        }
        let capacity = DeadItems::capacity(if count == 0 { 0 } else { blocks });
        let mut parallel = None;
        if count > 1 && !serial && may_use_workers(table, options) {
            let (workers, level) = (options.0.nworkers, options.level() as c_int);
            // SAFETY: the list has so many open indexes. The result is null if no worker would help.
            let state = unsafe {
                call!(parallel_vacuum_init(table.as_ptr(), list, count, workers, capacity, level, strategy.0))
            };
            parallel = (!state.is_null()).then_some(state);
            // SAFETY: no worker has been launched.
            parallel.inspect(|&state| unsafe { workers::redirect(state, table) });
        }
        // SAFETY: the parallel state lasts until `close`, which takes the store with it.
        let dead =
            parallel.map_or_else(|| DeadItems::local(capacity), |state| unsafe { DeadItems::shared(state) });
        dead.show_progress();
        Indexes { table, list, stats: vec![ptr::null_mut(); count as usize], parallel, dead }
    }

    pub fn count(&self) -> usize {
        self.stats.len()
    }

    fn index(&self, at: usize) -> Relation<'_> {
        assert!(at < self.count());
        // SAFETY: the list has so many open indexes.
        unsafe { Relation::from_raw(self.list.add(at).read()) }
    }

    pub fn name(&self, at: usize) -> String {
        self.index(at).name()
    }

    pub fn dead(&self) -> &DeadItems {
        &self.dead
    }

    /// Pages must come in order.
    pub fn add_dead(&mut self, block: Block, lines: &[Line]) {
        assert!(!lines.is_empty() && lines.is_sorted());
        self.dead.add(block, lines);
    }

    pub fn forget_dead_items(&mut self) {
        self.dead.clear(self.parallel);
        self.dead.show_progress();
    }

    fn rows_before(&self) -> f64 {
        self.table.class().reltuples.into()
    }

    /// Makes a pass over all indexes with the help of workers. Returns false if there are to be none.
    pub fn pass_in_parallel(&mut self, pass: Pass, passes_before: u32) -> bool {
        let Some(state) = self.parallel else { return false };
        let passes = passes_before as c_int;
        // SAFETY: the parallel state is valid.
        unsafe {
            match pass {
                Pass::Delete => {
                    call!(parallel_vacuum_bulkdel_all_indexes(state, self.rows_before() as _, passes))
                }
                Pass::Cleanup { rows, estimated } => {
                    call!(parallel_vacuum_cleanup_all_indexes(state, rows as _, passes, estimated));
                }
            }
        }
        true
    }

    pub fn pass_over(&mut self, at: usize, pass: Pass, strategy: Strategy) {
        let (num_heap_tuples, estimated_count) = match pass {
            Pass::Delete => (self.rows_before(), true),
            Pass::Cleanup { rows, estimated } => (rows, estimated),
        };
        let mut info = sys::IndexVacuumInfo {
            index: self.index(at).as_ptr(),
            #[cfg(not(feature = "pg15"))]
            heaprel: self.table.as_ptr(),
            analyze_only: false,
            report_progress: false,
            estimated_count,
            message_level: Level::Debug as c_int,
            num_heap_tuples,
            strategy: strategy.0,
        };
        // SAFETY: the index is open, and the result is its own.
        self.stats[at] = unsafe {
            match pass {
                Pass::Delete => self.dead.delete_from(&raw mut info, self.stats[at]),
                Pass::Cleanup { .. } => call!(vac_cleanup_one_index(&raw mut info, self.stats[at])),
            }
        };
    }

    /// Keeps the locks. If the indexes were `cleaned` up, `pg_class` learns their exact sizes.
    pub fn close(mut self, cleaned: bool) -> Vec<IndexFigures> {
        if let Some(state) = self.parallel {
            // SAFETY: there is room for each index's result, and the dead items are not used again.
            unsafe { call!(parallel_vacuum_end(state, self.stats.as_mut_ptr())) };
        }
        let mut figures = Vec::new();
        for at in 0..self.count() {
            // SAFETY: a result is null or valid.
            let Some(&stats) = (unsafe { self.stats[at].as_ref() }) else { continue };
            if cleaned && !stats.estimated_count {
                let (blocks, rows) = (stats.num_pages, stats.num_index_tuples);
                ClassFigures { blocks, rows, ..ClassFigures::default() }.store(self.index(at));
            }
            figures.push(IndexFigures { name: self.name(at), stats });
        }
        // SAFETY: the list came from `vac_open_indexes`.
        unsafe { call!(vac_close_indexes(self.count() as c_int, self.list, sys::NoLock as c_int)) };
        figures
    }
}

fn may_use_workers(table: Relation, options: &Options) -> bool {
    if options.0.nworkers < 0 || !options.cleans_indexes() {
        return false;
    }
    let temporary = table.is_temporary();
    if temporary && options.0.nworkers > 0 {
        let message = format!(
            "disabling parallel option of vacuum on \"{}\" --- cannot vacuum temporary tables in parallel",
            table.name()
        );
        Report::new(Code::ERRCODE_WARNING, message).emit(Level::Warning);
    }
    !temporary
}
