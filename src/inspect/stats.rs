//! The rows of the `wal_delta_stats` view.

use crate::counters::{self, Counter, Event};
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::shared;
use crate::pg::sql::function::{Rows, Value};
use crate::wal::log::PRELOAD_HINT;
use storage::leaf;
use storage::wal::record::Kind;

/// Each event's category, name and description.
const EVENTS: [(Event, &str, &str, &str); 14] = [
    (
        Event::WholeStale,
        "whole_row",
        "first_after_checkpoint",
        "the old version predates the last checkpoint",
    ),
    (Event::WholeLogical, "whole_row", "logical_decoding", "logical decoding needs the whole row"),
    (Event::WholeNoGain, "whole_row", "no_gain", "a delta was no shorter"),
    (Event::WholeDisabled, "whole_row", "deltas_off", "wal_delta.deltas is off"),
    (Event::Borrowed, "row", "borrowed", "updates that logged a difference from a row of any age"),
    (Event::Fold, "row", "folded", "new versions that pruning wrote over the old ones"),
    (Event::ImageAvoided, "page", "images_avoided", "first changes after a checkpoint that logged no image"),
    (Event::Compaction, "page", "compacted", "prunings that moved rows to join holes"),
    (Event::PageRepaired, "page", "repaired", "pages that redo found with a bad checksum"),
    (Event::PageCreated, "page", "recreated", "pages that redo found missing or empty"),
    (Event::LeafImaged, "index", "forced_images", "leaves that needed an image after a skeleton after all"),
    (Event::ToastPatch, "toast", "patched", "changed values stored as a patch"),
    (Event::ToastUnchanged, "toast", "unchanged", "values assigned their own contents, which wrote nothing"),
    (Event::ToastRewritten, "toast", "rewritten", "changed values stored whole"),
];

fn description(kind: Kind) -> &'static str {
    match kind {
        Kind::Insert => "insertions of one or more rows",
        Kind::Update => "updates that logged the whole row",
        Kind::Delta => "updates that logged only the difference",
        Kind::Delete => "deletions",
        Kind::Lock => "row locks",
        Kind::Confirm => "ON CONFLICT insertions that stood",
        Kind::Abandon => "ON CONFLICT insertions that were taken back",
        Kind::Cleanup => "pruning, freezing and setting the visibility map",
        Kind::Restate => "rows logged again because a checkpoint began during their delta",
        Kind::Image => "page images, as after rows were discarded",
    }
}

fn require_preloading() {
    if shared::get().is_none() {
        let message = "wal_delta keeps no statistics because it is not preloaded";
        Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(PRELOAD_HINT).raise();
    }
}

pub fn list(rows: &mut Rows) {
    require_preloading();
    let total = |counter| Value::Bigint(counters::total(counter).cast_signed());
    let reset = counters::reset_at().map_or(Value::Null, Value::Timestamp);
    let mut add = |category: &str, name: &str, count, bytes, description: &str| {
        rows.add(&[category.into(), name.into(), total(count), bytes, description.into(), reset.clone()]);
    };
    for kind in Kind::ALL {
        let name = kind.name().to_string_lossy().to_ascii_lowercase();
        add("record", &name, Counter::Records(kind), total(Counter::Bytes(kind)), description(kind));
    }
    for (kind, name, description) in [
        (leaf::Kind::Skeleton, "skeletons", "records that took the place of an index leaf's image"),
        (
            leaf::Kind::Posting,
            "posting_lists",
            "posting lists that were logged before an insert rewrote them",
        ),
    ] {
        add("index", name, Counter::LeafRecords(kind), total(Counter::LeafBytes(kind)), description);
    }
    for (event, category, name, description) in EVENTS {
        add(category, name, Counter::Event(event), Value::Null, description);
    }
}

pub fn reset() {
    require_preloading();
    counters::reset();
}
