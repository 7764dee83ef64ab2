//! What becomes of a row's header when its table is rewritten.

use crate::ids::{MultiId, Tid, Xid};
use crate::mvcc::freeze::{self, Cutoffs, Impossible};
use crate::mvcc::legacy;
use crate::mvcc::visibility::Judge;
use crate::mvcc::xact::Transactions;
use crate::row::{Header, info, info2};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Versions that an earlier transaction deleted are left behind.
    pub oldest_xmin: Xid,
    /// The old table holds nothing older than these.
    pub table_xid: Xid,
    pub table_multi: MultiId,
    /// Nor will the new one than these.
    pub freeze_xid: Xid,
    pub freeze_multi: MultiId,
}

impl Limits {
    /// Under `old_snapshot_threshold` core's limits pass snapshots that are still in use. It counts
    /// on their getting an error from heap's scans, which they do not get here.
    pub fn sparing(self, oldest_in_use: Xid) -> Limits {
        let oldest_xmin = self.oldest_xmin.oldest(oldest_in_use);
        Limits { oldest_xmin, freeze_xid: self.freeze_xid.oldest(oldest_xmin.newest(self.table_xid)), ..self }
    }

    #[inline]
    fn cutoffs(&self) -> Cutoffs {
        let Limits { table_xid, table_multi, freeze_xid: xid, freeze_multi: multi, .. } = *self;
        Cutoffs { table_xid, table_multi, must_xid: xid, must_multi: multi, may_xid: xid, may_multi: multi }
    }
}

/// Names a version in the old table. The inserter tells it from another row that took its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub tid: Tid,
    pub xmin: u32,
}

/// A row on its way to the new table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    /// It has no link yet, and is part of no heap-only chain.
    pub header: Header,
    /// The version that it has yet to link to.
    pub successor: Option<Version>,
    /// Its own name, if a version that is kept may link to it.
    pub name: Option<Version>,
}

impl Carried {
    pub fn link_to(&mut self, successor: Tid) {
        (self.header.ctid, self.successor) = (successor, None);
    }
}

/// The row at `tid` is not dead.
#[inline]
pub fn carry(
    row: &Header,
    tid: Tid,
    limits: &Limits,
    xacts: &impl Transactions,
) -> Result<Carried, Impossible> {
    let mut judge = Judge::new(xacts, row);
    judge.inserter();
    let deleter = judge.deleter().map(|(xid, _)| xid);
    let moved = deleter.is_some() && row.ctid == Tid::MOVED;
    let successor =
        deleter.filter(|_| !moved && row.ctid != tid).map(|xid| Version { tid: row.ctid, xmin: xid.0 });
    let follows_kept = row.has(info::UPDATED) && !row.xmin().precedes(limits.oldest_xmin);

    let mut header = Header {
        ctid: if moved { Tid::MOVED } else { Tid::INVALID },
        infomask: row.infomask | judge.hints.0,
        infomask2: row.infomask2 & !(info2::HEAP_ONLY | info2::HOT_UPDATED),
        ..*row
    };
    header = legacy::modernised(header).ok_or(Impossible)?;
    freeze::plan(&header, &limits.cutoffs(), xacts)?.unwrap_or_default().apply(&mut header);
    Ok(Carried { header, successor, name: follows_kept.then_some(Version { tid, xmin: row.raw_xmin.0 }) })
}

/// One end of a link between two rows that are both stored already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkEnd {
    /// The later of the two versions.
    pub successor: Version,
    /// Whether this is the earlier one.
    pub is_origin: bool,
    pub stored_at: Tid,
}

impl LinkEnd {
    pub const SIZE: usize = 17;

    /// Sorting by these bytes puts the origin of a link right after its target.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..6].copy_from_slice(&self.successor.tid.to_bytes());
        bytes[6..10].copy_from_slice(&self.successor.xmin.to_le_bytes());
        bytes[10] = self.is_origin.into();
        bytes[11..].copy_from_slice(&self.stored_at.to_bytes());
        bytes
    }

    pub fn from_bytes(b: [u8; Self::SIZE]) -> LinkEnd {
        let tid = |at: usize| Tid::from_bytes(std::array::from_fn(|index| b[at + index]));
        let successor = Version { tid: tid(0), xmin: u32::from_le_bytes([b[6], b[7], b[8], b[9]]) };
        LinkEnd { successor, is_origin: b[10] != 0, stored_at: tid(11) }
    }
}
