//! What a vacuum tells the statistics system, VERBOSE and the log, in each major's own words.

use super::indexes::IndexFigures;
use super::{Names, Options, is_autovacuum};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::{raw, sys, xact};
use std::ffi::CStr;
use storage::ids::{Block, MultiId, Xid};
use storage::mvcc::freeze::Cutoffs;
use storage::page::PAGE_SIZE;
use storage::upkeep::vacuum::Census;

const MAJOR: u32 = sys::PG_MAJORVERSION_NUM;

/// Something counted both in rows or lines and in the pages that have any.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub items: u64,
    pub pages: Block,
}

impl Spread {
    pub fn add_page(&mut self, items: usize) {
        self.items += items as u64;
        self.pages += Block::from(items > 0);
    }
}

/// What a vacuum has seen and done.
#[derive(Default)]
pub struct Tally {
    /// The table's size at the start.
    pub blocks: Block,
    pub scanned: Block,
    pub eagerly_scanned: Block,
    pub truncated: Block,
    pub census: Census,
    pub pages_missed: Block,
    pub removed: u64,
    pub frozen: Spread,
    pub dead_lines: Spread,
    pub set_visible: Block,
    pub set_frozen: Block,
    /// Pages set all-frozen that were all-visible before.
    pub upgraded: Block,
    pub index_passes: u32,
    /// The estimate for the whole table.
    pub live_rows: f64,
}

impl Tally {
    pub fn dead_rows(&self) -> u64 {
        self.census.recently_dead + self.census.missed
    }

    pub fn remaining_rows(&self) -> f64 {
        self.live_rows.max(0.0) + self.dead_rows() as f64
    }

    fn share(&self, pages: Block) -> String {
        let percent =
            if self.blocks == 0 { 100.0 } else { 100.0 * f64::from(pages) / f64::from(self.blocks) };
        format!("({percent:.2}% of total)")
    }
}

/// Why dead lines are left in place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bypass {
    /// The options say so, or there are too few.
    Chosen,
    Failsafe,
}

pub struct Summary<'a> {
    pub names: &'a Names,
    pub options: &'a Options,
    pub aggressive: bool,
    pub cutoffs: &'a Cutoffs,
    pub tally: &'a Tally,
    pub bypass: Option<Bypass>,
    pub indexes: &'a [IndexFigures],
    pub advanced: (Option<Xid>, Option<MultiId>),
}

/// This backend's use of resources when the vacuum began.
pub struct Start {
    time: sys::TimestampTz,
    system: raw::PGRUsage,
    wal: sys::WalUsage,
    buffers: [i64; 3],
    io_microseconds: [i64; 2],
}

impl Start {
    /// Also shows the vacuum in `pg_stat_progress_vacuum`.
    pub fn of_vacuum(relation: Relation) -> Start {
        let command = sys::ProgressCommandType::PROGRESS_COMMAND_VACUUM;
        // SAFETY: it writes this backend's status entry.
        unsafe { raw::pgstat_progress_start_command(command, relation.oid()) };
        Start::now()
    }

    fn now() -> Start {
        // SAFETY: it reads clocks and backend state, and zeros are a valid record of usage.
        unsafe {
            let (mut system, used) = (std::mem::zeroed(), sys::pgBufferUsage);
            raw::pg_rusage_init(&raw mut system);
            Start {
                time: raw::GetCurrentTimestamp(),
                system,
                wal: sys::pgWalUsage,
                buffers: [
                    used.shared_blks_hit + used.local_blks_hit,
                    used.shared_blks_read + used.local_blks_read,
                    used.shared_blks_dirtied + used.local_blks_dirtied,
                ],
                io_microseconds: [sys::pgStatBlockReadTime, sys::pgStatBlockWriteTime],
            }
        }
    }

    /// Tells `pg_stat_all_tables`, and so autovacuum, and ends the report of progress.
    pub fn end_vacuum(&self, relation: Relation, tally: &Tally) {
        let (live, dead) = (tally.live_rows.max(0.0) as i64, tally.dead_rows() as i64);
        // SAFETY: it takes plain values. No shared catalog uses this access method.
        unsafe {
            #[cfg(feature = "pg18")]
            call!(pgstat_report_vacuum(relation.oid(), false, live, dead, self.time));
            #[cfg(not(feature = "pg18"))]
            call!(pgstat_report_vacuum(relation.oid(), false, live, dead));
            raw::pgstat_progress_end_command();
        }
    }

    fn usage_lines(&self, end: &Start, lines: &mut Vec<String>) {
        #[cfg(feature = "pg18")]
        // SAFETY: they are a setting and this backend's status entry.
        unsafe {
            if sys::track_cost_delay_timing {
                let nanoseconds =
                    (*sys::MyBEEntry).st_progress_param[sys::PROGRESS_VACUUM_DELAY_TIME as usize];
                lines.push(format!("delay time: {:.3} ms", nanoseconds as f64 / 1e6));
            }
        }
        // SAFETY: it is a setting.
        if unsafe { sys::track_io_timing } {
            let [read, write] =
                [0, 1].map(|at| (end.io_microseconds[at] - self.io_microseconds[at]) as f64 / 1e3);
            lines.push(format!("I/O timings: read: {read:.3} ms, write: {write:.3} ms"));
        }
        let [hits, reads, dirtied] = [0, 1, 2].map(|at| end.buffers[at] - self.buffers[at]);
        let seconds = (end.time - self.time).max(1) as f64 / 1e6;
        let [read, write] =
            [reads, dirtied].map(|pages| (pages * PAGE_SIZE as i64) as f64 / 1048576.0 / seconds);
        lines.push(format!("avg read rate: {read:.3} MB/s, avg write rate: {write:.3} MB/s"));
        let word = if MAJOR >= 18 { "reads" } else { "misses" };
        lines.push(format!("buffer usage: {hits} hits, {reads} {word}, {dirtied} dirtied"));

        let wal = format!(
            "WAL usage: {} records, {} full page images, {} bytes",
            end.wal.wal_records - self.wal.wal_records,
            end.wal.wal_fpi - self.wal.wal_fpi,
            end.wal.wal_bytes - self.wal.wal_bytes
        );
        #[cfg(feature = "pg18")]
        let wal = format!("{wal}, {} buffers full", end.wal.wal_buffers_full - self.wal.wal_buffers_full);
        lines.push(wal);
        // SAFETY: the result is a terminated string in a static buffer.
        let system = unsafe { CStr::from_ptr(raw::pg_rusage_show(&raw const self.system)) };
        lines.push(format!("system usage: {}", system.to_string_lossy()));
    }
}

impl Summary<'_> {
    /// Reports to the client if it asked, or to the log if autovacuum took long enough.
    pub fn report(&self, start: &Start) {
        let (end, least) = (Start::now(), i64::from(self.options.0.log_min_duration));
        let level = match self.options.is_verbose() {
            true => Level::Info,
            false if is_autovacuum() && least >= 0 && (end.time - start.time).max(0) >= least * 1000 => {
                Level::Log
            }
            false => return,
        };
        let mut lines = vec![self.headline()];
        self.row_lines(&mut lines);
        self.freezing_lines(&mut lines);
        self.index_lines(&mut lines);
        start.usage_lines(&end, &mut lines);
        Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, lines.join("\n")).emit(level);
    }

    fn headline(&self) -> String {
        let what = if self.options.is_verbose() {
            "finished vacuuming".to_owned()
        } else {
            let how = if self.aggressive { " aggressive" } else { "" };
            let why = if self.options.0.is_wraparound { " to prevent wraparound" } else { "" };
            format!("automatic{how} vacuum{why} of table")
        };
        format!("{what} \"{}\": index scans: {}", self.names.full(), self.tally.index_passes)
    }

    fn row_lines(&self, lines: &mut Vec<String>) {
        let &Tally { blocks, truncated, scanned, removed, census, pages_missed, .. } = self.tally;
        let (left, share, eager) =
            (blocks - truncated, self.tally.share(scanned), self.tally.eagerly_scanned);
        let eager = if MAJOR >= 18 { format!(", {eager} eagerly scanned") } else { String::new() };
        lines.push(format!("pages: {truncated} removed, {left} remain, {scanned} scanned {share}{eager}"));
        lines.push(format!(
            "tuples: {removed} removed, {} remain, {} are dead but not yet removable",
            self.tally.remaining_rows() as i64,
            census.recently_dead
        ));
        if census.missed > 0 {
            lines.push(format!(
                "tuples missed: {} dead from {pages_missed} pages not removed due to cleanup lock contention",
                census.missed
            ));
        }
    }

    fn freezing_lines(&self, lines: &mut Vec<String>) {
        let &Cutoffs { may_xid, table_xid, table_multi, .. } = self.cutoffs;
        let ahead = |later: u32, earlier: u32| later.wrapping_sub(earlier).cast_signed();
        let age = ahead(xact::next_xid().0, may_xid.0);
        lines.push(format!("removable cutoff: {may_xid}, which was {age} XIDs old when operation ended"));
        if let Some(xid) = self.advanced.0 {
            let gain = ahead(xid.0, table_xid.0);
            lines.push(format!("new relfrozenxid: {xid}, which is {gain} XIDs ahead of previous value"));
        }
        if let Some(MultiId(multi)) = self.advanced.1 {
            let gain = ahead(multi, table_multi.0);
            lines.push(format!("new relminmxid: {multi}, which is {gain} MXIDs ahead of previous value"));
        }
        let &Tally { frozen: Spread { items, pages }, set_visible, set_frozen, upgraded, .. } = self.tally;
        if MAJOR >= 16 {
            let share = self.tally.share(pages);
            lines.push(format!("frozen: {pages} pages from table {share} had {items} tuples frozen"));
        }
        if MAJOR >= 18 {
            lines.push(format!(
                "visibility map: {set_visible} pages set all-visible, {set_frozen} pages set all-frozen \
                 ({upgraded} were all-visible)"
            ));
        }
    }

    fn index_lines(&self, lines: &mut Vec<String>) {
        let Spread { items, pages } = self.tally.dead_lines;
        let (outcome, verb, fate) = match self.bypass {
            None if self.tally.index_passes == 0 => ("not needed", "had", " removed"),
            None => ("needed", "had", " removed"),
            Some(Bypass::Chosen) => ("bypassed", "have", ""),
            Some(Bypass::Failsafe) => ("bypassed by failsafe", "have", ""),
        };
        let share = self.tally.share(pages);
        lines.push(format!(
            "index scan {outcome}: {pages} pages from table {share} {verb} {items} dead item identifiers{fate}"
        ));
        lines.extend(self.indexes.iter().map(|IndexFigures { name, stats }| {
            format!(
                "index \"{name}\": pages: {} in total, {} newly deleted, {} currently deleted, {} reusable",
                stats.num_pages, stats.pages_newly_deleted, stats.pages_deleted, stats.pages_free
            )
        }));
    }
}
