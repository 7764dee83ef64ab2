//! Telling a slot's consumer that it misses a table's changes.

use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::wal::decoding::Decoding;
use crate::pg::wal::redo::DecodedBlock;
use std::collections::BTreeSet;

/// The slots and files that this session has warned of.
type Warned = BTreeSet<(String, u32, u32)>;

static WARNED: BackendLocal<Option<Box<Warned>>> = BackendLocal::new(None);

/// pgoutput would have left the change out anyway. The table's name is out of reach here.
pub fn warn(decoding: Decoding, page: DecodedBlock<'_>) {
    let [slot, plugin] = decoding.slot_and_plugin();
    let (tablespace, _, file) = page.file();
    if plugin == "pgoutput" || !WARNED.reuse(|warned| warned.insert((slot.clone(), tablespace, file))) {
        return;
    }
    let message = format!(
        "slot \"{slot}\" misses changes to the table with file number {file}, because wal_delta.decode was \"published\""
    );
    Report::new(Code::ERRCODE_WARNING, message)
        .detail(format!("The table was in no publication. pg_filenode_relation({tablespace}, {file}) names it."))
        .hint("To decode its later changes, add it to a publication, or set wal_delta.decode = all and restart.")
        .emit(Level::Warning);
}
