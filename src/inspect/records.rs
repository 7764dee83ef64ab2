//! The extension's WAL records as JSON.

use super::{extend, range};
use crate::index;
use crate::pg::sql::function::{Rows, Value};
use crate::pg::wal::redo::{Decoded, DecodedBlock};
use crate::pg::wal::wal_reader::{self, lsn_text};
use crate::wal;
use serde_json::{Value as Json, json};
use storage::ids::Lsn;
use storage::leaf;
use storage::wal::record::{Body, Moved, NewRow, RESOURCE_MANAGER_ID, Record, RecordError};

pub fn list(start: Option<Lsn>, end: Option<Lsn>, rows: &mut Rows) {
    wal_reader::for_each_record(range::resolve(start, end), |record| {
        if record.manager() == RESOURCE_MANAGER_ID {
            rows.add(&[Value::Jsonb(record_view(record))]);
        }
    });
}

fn record_view(record: &Decoded) -> Json {
    let (kind, change) = match index::redo::parse(record) {
        Some(parsed) => (json!(leaf::Kind::from_info(record.info())), parsed.map(|leaf| json!(leaf))),
        None => match wal::parse(record) {
            Ok(logged) => (json!(logged.kind), change_view(logged.record)),
            Err(error) => (Json::Null, Err(error)),
        },
    };
    let mut view = json!({
        "lsn": lsn_text(record.start()),
        "end_lsn": lsn_text(record.end()),
        "xid": record.xid(),
        "kind": kind,
        "bytes": record.size(),
    });
    view["blocks"] = record.blocks().map(block_view).collect();
    extend(&mut view, change.unwrap_or_else(|error| json!({"error": error.to_string()})));
    view
}

fn block_view(block: DecodedBlock<'_>) -> Json {
    let (tablespace, database, filenode) = block.file();
    json!({
        "tablespace": tablespace,
        "database": database,
        "filenode": filenode,
        "fork": block.fork_name(),
        "block": block.number(),
        "image_bytes": block.image_size(),
    })
}

fn change_view(record: Record<'_>) -> Result<Json, RecordError> {
    Ok(match record {
        Record::Insert(insert) => {
            let mut view = json!(insert.flags);
            view["rows"] = insert.rows().map(|row| row.map(row_view)).collect::<Result<_, _>>()?;
            view
        }
        Record::Update(update) => json!({
            "old_offset": update.old_offset,
            "row": row_view(update.new),
            "heap_only": update.heap_only,
            "borrowed": update.borrowed,
            "decoded": update.decoded,
        }),
        Record::Delete(mark) | Record::Lock(mark) => json!({
            "line": mark.line,
            "xmax": mark.xmax.raw,
            "infomask": mark.xmax.bits,
            "link": mark.link,
            "decoded": mark.decoded,
        }),
        Record::Confirm(settle) | Record::Abandon(settle) => {
            json!({"line": settle.line, "decoded": settle.decoded})
        }
        Record::Cleanup(cleanup) => json!({
            "horizon": cleanup.horizon,
            "moves": cleanup.moves().map(|moved| moved.map(move_view)).collect::<Result<Json, _>>()?,
            "steps": cleanup.steps().collect::<Result<Vec<_>, _>>()?,
        }),
        Record::Restate(restate) => json!({"offset": restate.offset}),
        Record::Image => json!({}),
    })
}

fn move_view(moved: Moved<'_>) -> Json {
    match moved {
        Moved::Copied { line, from, to, len } => {
            json!({"copied": {"line": line, "from": from, "to": to, "length": len}})
        }
        Moved::Written { row, folded: true, .. } => json!({"folded": row_view(row)}),
        Moved::Written { row, .. } => json!({"whole": row_view(row)}),
    }
}

fn row_view(row: NewRow<'_>) -> Json {
    json!({
        "line": row.line,
        "offset": row.offset,
        "length": row.len,
        // Whether its body is logged as copies and literals, and not as it is.
        "encoded": matches!(row.body, Body::Delta(_)),
        "logged_bytes": row.body.logged_len(),
    })
}
