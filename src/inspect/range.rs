//! The stretch of WAL that a function reads.

use crate::pg::runtime::error::{Code, Report};
use crate::pg::sql::spi;
use crate::pg::wal::redo::Decoded;
use crate::pg::wal::wal_reader::{self, lsn_text};
use std::ops::Range;
use storage::ids::Lsn;

/// Checks a user's range. It starts by default at the previous checkpoint's redo pointer, or the
/// last one's, and ends at the latest with the WAL written so far.
pub fn resolve(start: Option<Lsn>, end: Option<Lsn>) -> Range<Lsn> {
    let current = wal_reader::readable_end();
    let oldest = wal_reader::oldest_available(current);
    let start = start.unwrap_or_else(|| default_start(oldest));
    let invalid = |message: &str| Report::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message);
    if end.is_some_and(|end| start > end) {
        invalid("WAL start LSN must be less than end LSN")
            .detail(format!("The start is {}.", lsn_text(start)))
            .raise();
    }
    if start > wal_reader::inserted_end() {
        let detail = format!("Current WAL LSN on the database system is at {}.", lsn_text(current));
        invalid("WAL start LSN must be less than current LSN").detail(detail).raise();
    }
    if start < oldest {
        let message = format!(
            "WAL at {} is no longer available; the oldest available LSN is {}",
            lsn_text(start),
            lsn_text(oldest)
        );
        Report::new(Code::ERRCODE_UNDEFINED_FILE, message)
            .hint("A checkpoint removes the WAL before it. Set wal_keep_size to keep more.")
            .raise();
    }
    start..end.map_or(current, |end| end.min(current))
}

/// Where recovery would start after a crash.
pub fn last_redo() -> Lsn {
    spi::query_one("SELECT redo_lsn - '0/0' FROM pg_control_checkpoint()").number(0)
}

/// The control file knows only the last checkpoint, so the one before it is looked for in WAL.
fn default_start(oldest: Lsn) -> Lsn {
    let last = last_redo();
    let previous = find_last(oldest..last, |record| record.checkpoint_redo());
    previous.filter(|&redo| redo >= oldest).unwrap_or(last.max(oldest))
}

/// The last thing that `find` finds in a range. It reads from the end, a segment at a time.
pub fn find_last<T>(mut range: Range<Lsn>, find: impl Fn(&Decoded) -> Option<T>) -> Option<T> {
    let mut found = None;
    while found.is_none() && !range.is_empty() {
        let segment = wal_reader::segment_size();
        let start = range.start.max((range.end - 1) / segment * segment);
        wal_reader::for_each_record(start..range.end, |record| found = find(record).or(found.take()));
        range.end = start;
    }
    found
}
