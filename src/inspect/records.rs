//! The extension's WAL records as JSON.

use super::range;
use crate::index;
use crate::pg::sql::function::{Rows, Value};
use crate::pg::wal::redo::{Decoded, DecodedBlock};
use crate::pg::wal::wal_reader::{self, lsn_text};
use crate::wal;
use serde::Serialize;
use serde_json::json;
use storage::ids::{Block, Line, Lsn, Xid};
use storage::leaf;
use storage::wal::record::{
    Body, InsertFlags, Link, Moved, NewRow, RESOURCE_MANAGER_ID, Record, RecordError, Step,
};

#[derive(Serialize)]
struct RecordView {
    lsn: String,
    end_lsn: String,
    xid: Xid,
    kind: serde_json::Value,
    bytes: u64,
    blocks: Vec<BlockView>,
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize)]
struct BlockView {
    tablespace: u32,
    database: u32,
    filenode: u32,
    fork: &'static str,
    block: Block,
    image_bytes: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Change {
    Insert {
        rows: Vec<RowView>,
        #[serde(flatten)]
        flags: InsertFlags,
    },
    Update {
        old_offset: usize,
        row: RowView,
        heap_only: bool,
        borrowed: bool,
        decoded: bool,
    },
    Mark {
        line: Line,
        xmax: u32,
        infomask: u16,
        link: Link,
        decoded: bool,
    },
    Settle {
        line: Line,
        decoded: bool,
    },
    Cleanup {
        horizon: Xid,
        steps: Vec<Step>,
        moves: Vec<MoveView>,
    },
    Restate {
        offset: usize,
    },
    Image {},
    Leaf(serde_json::Value),
    Unreadable {
        error: String,
    },
}

#[derive(Serialize)]
struct RowView {
    line: Line,
    offset: usize,
    length: usize,
    /// Whether its body is logged as copies and literals, and not as it is.
    encoded: bool,
    logged_bytes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum MoveView {
    Copied { line: Line, from: usize, to: usize, length: usize },
    Folded(RowView),
    Whole(RowView),
}

impl MoveView {
    fn of(moved: Moved<'_>) -> MoveView {
        match moved {
            Moved::Copied { line, from, to, len } => {
                MoveView::Copied { line, from: from.get(), to: to.get(), length: len }
            }
            Moved::Written { row, folded: true, .. } => MoveView::Folded(RowView::of(row)),
            Moved::Written { row, .. } => MoveView::Whole(RowView::of(row)),
        }
    }
}

pub fn list(start: Option<Lsn>, end: Option<Lsn>, rows: &mut Rows) {
    wal_reader::for_each_record(range::resolve(start, end), |record| {
        if record.manager() == RESOURCE_MANAGER_ID {
            rows.add(&[Value::Jsonb(json!(RecordView::of(record)))]);
        }
    });
}

impl RecordView {
    fn of(record: &Decoded) -> RecordView {
        let (kind, change) = match index::redo::parse(record) {
            Some(parsed) => {
                (json!(leaf::Kind::from_info(record.info())), parsed.map(|leaf| Change::Leaf(json!(leaf))))
            }
            None => {
                let parsed = wal::parse(record);
                (
                    json!(parsed.as_ref().ok().map(|logged| logged.kind)),
                    parsed.and_then(|logged| Change::of(logged.record)),
                )
            }
        };
        RecordView {
            lsn: lsn_text(record.start()),
            end_lsn: lsn_text(record.end()),
            xid: record.xid(),
            kind,
            bytes: record.size(),
            blocks: record.blocks().map(BlockView::of).collect(),
            change: change.unwrap_or_else(|error| Change::Unreadable { error: error.to_string() }),
        }
    }
}

impl BlockView {
    fn of(block: DecodedBlock<'_>) -> BlockView {
        let (tablespace, database, filenode) = block.file();
        let (fork, image_bytes) = (block.fork().name(), block.image_size());
        BlockView { tablespace, database, filenode, fork, block: block.number(), image_bytes }
    }
}

impl Change {
    fn of(record: Record<'_>) -> Result<Change, RecordError> {
        Ok(match record {
            Record::Insert(insert) => {
                let rows = insert.rows().map(|row| row.map(RowView::of)).collect::<Result<_, _>>()?;
                Change::Insert { rows, flags: insert.flags }
            }
            Record::Update(update) => Change::Update {
                old_offset: update.old_offset.get(),
                row: RowView::of(update.new),
                heap_only: update.heap_only,
                borrowed: update.borrowed,
                decoded: update.decoded,
            },
            Record::Delete(mark) | Record::Lock(mark) => Change::Mark {
                line: mark.line,
                xmax: mark.xmax.raw,
                infomask: mark.xmax.bits,
                link: mark.link,
                decoded: mark.decoded,
            },
            Record::Confirm(settle) | Record::Abandon(settle) => {
                Change::Settle { line: settle.line, decoded: settle.decoded }
            }
            Record::Cleanup(cleanup) => Change::Cleanup {
                horizon: cleanup.horizon,
                moves: cleanup.moves().map(|moved| moved.map(MoveView::of)).collect::<Result<_, _>>()?,
                steps: cleanup.steps().collect::<Result<_, _>>()?,
            },
            Record::Restate(restate) => Change::Restate { offset: restate.offset.get() },
            Record::Image => Change::Image {},
        })
    }
}

impl RowView {
    fn of(row: NewRow<'_>) -> RowView {
        RowView {
            line: row.line,
            offset: row.offset.get(),
            length: row.len,
            encoded: matches!(row.body, Body::Delta(_)),
            logged_bytes: row.body.logged_len(),
        }
    }
}
