//! What core does for a vacuum: its limits, its pacing, index passes and statistics.

pub mod dead_items;
pub mod indexes;
pub mod summary;
pub mod truncation;

use crate::pg::relation::Relation;
use crate::pg::runtime::error::Level;
use crate::pg::runtime::text;
use crate::pg::xact::{from_core, to_core};
use crate::pg::{raw, sys};
use storage::ids::{Block, MultiId, Xid};
use storage::mvcc::freeze::Cutoffs;

/// Whether heap freezes a page early when it logs an image of it anyway.
pub const FREEZES_WITH_IMAGES: bool = sys::PG_MAJORVERSION_NUM >= 16;

/// The options of one vacuum, with the table's storage parameters already applied.
#[derive(Clone, Copy)]
pub struct Options(pub sys::VacuumParams);

impl Options {
    pub fn is_verbose(&self) -> bool {
        self.0.options & sys::VACOPT_VERBOSE != 0
    }

    /// The level of the messages that VERBOSE shows.
    pub fn level(&self) -> Level {
        if self.is_verbose() { Level::Info } else { Level::Debug }
    }

    pub fn skips_pages(&self) -> bool {
        self.0.options & sys::VACOPT_DISABLE_PAGE_SKIPPING == 0
    }

    pub fn truncates(&self) -> bool {
        self.0.truncate != sys::VacOptValue::VACOPTVALUE_DISABLED
    }

    /// The share of pages that a normal vacuum may read in vain for the sake of freezing them.
    pub fn eager_failure_rate(&self) -> f64 {
        #[cfg(feature = "pg18")]
        return self.0.max_eager_freeze_failure_rate;
        #[cfg(not(feature = "pg18"))]
        return 0.0;
    }

    pub fn cleans_indexes(&self) -> bool {
        self.0.index_cleanup != sys::VacOptValue::VACOPTVALUE_DISABLED
    }

    /// Whether it does so even if there is very little to remove.
    pub fn always_cleans_indexes(&self) -> bool {
        self.0.index_cleanup == sys::VacOptValue::VACOPTVALUE_ENABLED
    }

    /// The limits of this vacuum, and whether it must advance the table's oldest IDs to them.
    pub fn cutoffs(&self, relation: Relation) -> (Cutoffs, bool) {
        let mut limits = Limits::default();
        // SAFETY: the relation is open, and the results outlive the calls.
        let (aggressive, needed) = unsafe {
            #[cfg(feature = "pg15")]
            let aggressive = call!(vacuum_set_xid_limits(
                relation.as_ptr(),
                self.0.freeze_min_age,
                self.0.freeze_table_age,
                self.0.multixact_freeze_min_age,
                self.0.multixact_freeze_table_age,
                &raw mut limits.OldestXmin,
                &raw mut limits.OldestMxact,
                &raw mut limits.FreezeLimit,
                &raw mut limits.MultiXactCutoff
            ));
            #[cfg(not(feature = "pg15"))]
            let aggressive = call!(vacuum_get_cutoffs(relation.as_ptr(), &raw const self.0, &raw mut limits));
            (aggressive, crate::pg::xact::snapshot::oldest_xmin(relation))
        };
        // old_snapshot_threshold moves core's limit past snapshots that are still in use. Heap's
        // readers then fail, but ours would miss rows.
        let may_xid = from_core(limits.OldestXmin).oldest(needed);
        let (table_xid, table_multi) = relation.frozen_limits();
        let cutoffs = Cutoffs {
            table_xid,
            table_multi,
            must_xid: from_core(limits.FreezeLimit).oldest(may_xid),
            must_multi: MultiId(limits.MultiXactCutoff.into()),
            may_xid,
            may_multi: MultiId(limits.OldestMxact.into()),
        };
        (cutoffs, aggressive || !self.skips_pages())
    }
}

#[cfg(not(feature = "pg15"))]
type Limits = sys::VacuumCutoffs;

#[cfg(feature = "pg15")]
#[derive(Default)]
#[expect(non_snake_case, reason = "named as in later versions")]
struct Limits {
    OldestXmin: sys::TransactionId,
    OldestMxact: sys::MultiXactId,
    FreezeLimit: sys::TransactionId,
    MultiXactCutoff: sys::MultiXactId,
}

/// The names of a table, looked up before any message needs them.
pub struct Names {
    pub database: String,
    pub schema: String,
    pub table: String,
}

impl Names {
    pub fn of(relation: Relation) -> Names {
        // SAFETY: both lookups return a terminated string or null.
        unsafe {
            Names {
                database: text::from_c(call!(get_database_name(sys::MyDatabaseId))),
                schema: text::from_c(call!(get_namespace_name(relation.class().relnamespace))),
                table: relation.name(),
            }
        }
    }

    pub fn full(&self) -> String {
        format!("{}.{}.{}", self.database, self.schema, self.table)
    }
}

fn is_autovacuum() -> bool {
    // SAFETY: it is backend state.
    unsafe { sys::MyBackendType == sys::BackendType::B_AUTOVAC_WORKER }
}

/// How far the current pass over the indexes has got. Before 17 the view does not say.
#[cfg_attr(any(feature = "pg15", feature = "pg16"), expect(unused_variables))]
pub fn report_indexes(done: usize, total: usize) {
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    {
        use crate::pg::runtime::stats::report_progress;
        report_progress(sys::PROGRESS_VACUUM_INDEXES_TOTAL, total as i64);
        report_progress(sys::PROGRESS_VACUUM_INDEXES_PROCESSED, done as i64);
    }
}

/// Lets a cancellation take effect, and sleeps if the cost limit says so.
pub fn pace() {
    // SAFETY: no buffer is locked.
    unsafe {
        #[cfg(feature = "pg18")]
        call!(vacuum_delay_point(false));
        #[cfg(not(feature = "pg18"))]
        call!(vacuum_delay_point());
    }
}

/// Whether the table is so old that only freezing it matters.
pub fn wraparound_is_near(cutoffs: &Cutoffs) -> bool {
    let (relfrozenxid, relminmxid) = (to_core(cutoffs.table_xid), cutoffs.table_multi.0.into());
    // SAFETY: it compares the two with counters in shared memory.
    unsafe {
        #[cfg(feature = "pg15")]
        return call!(vacuum_xid_failsafe_check(relfrozenxid, relminmxid));
        #[cfg(not(feature = "pg15"))]
        return call!(vacuum_xid_failsafe_check(&Limits { relfrozenxid, relminmxid, ..Limits::default() }));
    }
}

/// While the failsafe is on, nothing makes this vacuum sleep.
pub fn set_failsafe(on: bool) {
    // SAFETY: these are backend state, which core resets after each table or command.
    unsafe {
        #[cfg(not(feature = "pg15"))]
        (sys::VacuumFailsafeActive = on);
        if on {
            (sys::VacuumCostActive, sys::VacuumCostBalance) = (false, 0);
        }
    }
}

/// The table's live rows, from those on the pages scanned. It is negative if that is unknown.
pub fn estimate_rows(relation: Relation, blocks: Block, scanned: Block, live: u64) -> f64 {
    // SAFETY: the relation is open.
    unsafe { raw::vac_estimate_reltuples(relation.as_ptr(), blocks, scanned, live as f64) }
}

/// What `pg_class` is to say of a table or an index.
#[derive(Default)]
pub struct ClassFigures {
    pub blocks: Block,
    pub rows: f64,
    pub all_visible: Block,
    pub all_frozen: Block,
    pub has_index: bool,
    /// The oldest IDs left, if they are known.
    pub oldest: Option<(Xid, MultiId)>,
}

impl ClassFigures {
    pub fn count_map(&mut self, relation: Relation) {
        let (mut visible, mut frozen) = (0, 0);
        // SAFETY: the relation is open, and the results outlive the call.
        unsafe { call!(visibilitymap_count(relation.as_ptr(), &raw mut visible, &raw mut frozen)) };
        self.all_visible = visible.min(self.blocks);
        self.all_frozen = frozen.min(self.all_visible);
    }

    /// Returns the `relfrozenxid` and the `relminmxid`, each if it advanced.
    pub fn store(&self, relation: Relation) -> (Option<Xid>, Option<MultiId>) {
        let (xid, multi) = self.oldest.unwrap_or((Xid::INVALID, MultiId(0)));
        let mut advanced = (false, false);
        let (new_xid, new_multi) = (&raw mut advanced.0, &raw mut advanced.1);
        // SAFETY: the relation is open, and the results outlive the call, which may raise an error.
        unsafe {
            crate::pg::runtime::error::protect(|| {
                raw::vac_update_relstats(
                    relation.as_ptr(),
                    self.blocks,
                    self.rows,
                    self.all_visible,
                    #[cfg(feature = "pg18")]
                    self.all_frozen,
                    self.has_index,
                    to_core(xid),
                    multi.0.into(),
                    new_xid,
                    new_multi,
                    false,
                );
            });
        }
        (advanced.0.then_some(xid), advanced.1.then_some(multi))
    }
}
