//! An edit reads a patched value, and then needs its base again to make the next patch. Keeping a copy in between
//! spares fetching and decompressing it twice.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::xact;
use storage::toast::ValuePointer;
use storage::toast::patch::Patch;

/// So many reads after an edit keep their base. A session that only reads copies nothing.
const READS_PER_EDIT: u32 = 4;

/// The TOAST table, the base and its checksum, and the statement, since a later one must notice new damage.
type Key = (u32, ValuePointer, u32, i64);

static KEPT: BackendLocal<Option<(Key, Vec<u8>)>> = BackendLocal::new(None);
static READS_LEFT: BackendLocal<u32> = BackendLocal::new(0);

fn key(table: Relation, patch: Patch<'_>) -> Key {
    (table.oid().into(), patch.base(), patch.base_checksum(), xact::statement_start())
}

/// `contents` match the patch's checksum.
pub fn offer(table: Relation, patch: Patch<'_>, contents: &[u8]) {
    let left = READS_LEFT.get().checked_sub(1);
    READS_LEFT.set(left.unwrap_or(0));
    KEPT.set(left.map(|_| (key(table, patch), contents.to_vec())));
}

pub fn take(table: Relation, patch: Patch<'_>) -> Option<Vec<u8>> {
    READS_LEFT.set(READS_PER_EDIT);
    KEPT.take().filter(|kept| kept.0 == key(table, patch)).map(|kept| kept.1)
}
