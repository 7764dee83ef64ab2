//! `pg_stat_progress_vacuum`.

use crate::pg::relation::Relation;
use crate::pg::runtime::stats::report_progress;
use crate::pg::{raw, sys};
use storage::ids::Block;

#[derive(Clone, Copy)]
pub enum Phase {
    Scanning = sys::PROGRESS_VACUUM_PHASE_SCAN_HEAP as isize,
    VacuumingIndexes = sys::PROGRESS_VACUUM_PHASE_VACUUM_INDEX as isize,
    VacuumingTable = sys::PROGRESS_VACUUM_PHASE_VACUUM_HEAP as isize,
    CleaningIndexes = sys::PROGRESS_VACUUM_PHASE_INDEX_CLEANUP as isize,
    Truncating = sys::PROGRESS_VACUUM_PHASE_TRUNCATE as isize,
    Finishing = sys::PROGRESS_VACUUM_PHASE_FINAL_CLEANUP as isize,
}

pub fn begin(relation: Relation) {
    let command = sys::ProgressCommandType::PROGRESS_COMMAND_VACUUM;
    // SAFETY: it writes this backend's status entry.
    unsafe { raw::pgstat_progress_start_command(command, relation.oid()) };
}

pub fn end() {
    // SAFETY: it writes this backend's status entry.
    unsafe { raw::pgstat_progress_end_command() };
}

pub fn phase(phase: Phase) {
    report_progress(sys::PROGRESS_VACUUM_PHASE, phase as i64);
}

pub fn total(blocks: Block) {
    report_progress(sys::PROGRESS_VACUUM_TOTAL_HEAP_BLKS, blocks);
}

pub fn scanned(blocks: Block) {
    report_progress(sys::PROGRESS_VACUUM_HEAP_BLKS_SCANNED, blocks);
}

pub fn vacuumed(blocks: Block) {
    report_progress(sys::PROGRESS_VACUUM_HEAP_BLKS_VACUUMED, blocks);
}

pub fn index_passes(count: u32) {
    report_progress(sys::PROGRESS_VACUUM_NUM_INDEX_VACUUMS, count);
}

/// How far the current pass over the indexes has got. Before 17 the view does not say.
#[cfg_attr(any(feature = "pg15", feature = "pg16"), expect(unused_variables))]
pub fn indexes(done: usize, total: usize) {
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    {
        report_progress(sys::PROGRESS_VACUUM_INDEXES_TOTAL, total as i64);
        report_progress(sys::PROGRESS_VACUUM_INDEXES_PROCESSED, done as i64);
    }
}
