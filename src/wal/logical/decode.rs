//! Turns a record into the changes that heap's record for the same event would give.

use super::{audience, withheld};
use crate::pg::wal::decoding::{ChangedRow, Decoding, RowChange};
use crate::pg::wal::redo::DecodedBlock;
use crate::wal;
use storage::row::Header;
use storage::wal::record::{Body, Identity, Insert, Record, RecordError, block};

pub fn decode(decoding: Decoding) {
    decoding.note_transaction();
    queue_changes(decoding).unwrap_or_else(|error| wal::unreadable(error));
}

fn queue_changes(decoding: Decoding) -> Result<(), RecordError> {
    let record = wal::parse(&decoding.record)?.record;
    let page = decoding.record.block(block::MAIN).ok_or(RecordError::Length)?;
    let is_wanted = |decoded: bool| decoding.note_change() && decoded && decoding.wants(page);
    match record {
        _ if decoding.main_data() == audience::WITHHELD && is_wanted(true) => withheld::warn(decoding, page),
        Record::Insert(insert) if is_wanted(insert.flags.decoded) => queue_rows(decoding, page, &insert)?,
        Record::Update(update) if is_wanted(update.decoded) => {
            let header = update.header(decoding.record.xid(), page.number());
            let mut new = expand(decoding, &header, update.new.len, update.new.body, &[])?;
            let old = old_values(decoding, new.body())?;
            decoding.queue(page, RowChange::Update { old, new });
        }
        Record::Delete(mark) if is_wanted(mark.decoded) => {
            decoding.queue(page, RowChange::Delete { old: old_values(decoding, &[])? });
        }
        Record::Confirm(settle) if is_wanted(settle.decoded) => decoding.queue(page, RowChange::Confirm),
        Record::Abandon(settle) if is_wanted(settle.decoded) => decoding.queue(page, RowChange::Abandon),
        _ => {}
    }
    Ok(())
}

fn queue_rows(decoding: Decoding, page: DecodedBlock<'_>, insert: &Insert<'_>) -> Result<(), RecordError> {
    let mut rows = insert.rows().peekable();
    while let Some(logged) = rows.next().transpose()? {
        let header = insert.header(&logged, decoding.record.xid(), page.number());
        let row = expand(decoding, &header, logged.len, logged.body, &[])?;
        let change = if insert.flags.toast {
            RowChange::Chunk(row)
        } else if insert.flags.speculative {
            RowChange::Speculate(row)
        } else {
            RowChange::Insert { row, ends_batch: !insert.flags.continued && rows.peek().is_none() }
        };
        decoding.queue(page, change);
    }
    Ok(())
}

fn old_values(decoding: Decoding, new_body: &[u8]) -> Result<Option<ChangedRow>, RecordError> {
    let identity = Identity::decode(decoding.main_data())?;
    identity.map(|old| expand(decoding, &old.header, old.len, old.body, new_body)).transpose()
}

fn expand(
    decoding: Decoding,
    header: &Header,
    len: usize,
    body: Body<'_>,
    source: &[u8],
) -> Result<ChangedRow, RecordError> {
    let mut row = decoding.new_row(header, len);
    body.expand(source, row.body())?;
    Ok(row)
}
